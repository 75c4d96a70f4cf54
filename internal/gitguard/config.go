package gitguard

import (
	"bytes"
	"errors"
	"strings"
)

// setting is one entry of a git configuration file.
type setting struct {
	// key is as git lists it: section and name in lower case, with any subsection between.
	key, value string
	// bare marks a key with no "=", which git reads as true.
	bare bool
}

// placed is a setting, and the bytes that it takes up.
type placed struct {
	setting
	start, end int
}

var errSyntax = errors.New("it is not plainly written git configuration")

// parseConfig reads what git would. It refuses what git does, and the oddities on
// which git's versions or a reader could disagree.
func parseConfig(text []byte) ([]placed, error) {
	if bytes.IndexByte(text, 0) >= 0 || bytes.Count(text, []byte("\r")) != bytes.Count(text, []byte("\r\n")) {
		return nil, errSyntax
	}
	s := scanner{text: text, at: len(text) - len(bytes.TrimPrefix(text, []byte("\ufeff")))}
	var all []placed
	for section, ok := "", true; s.at < len(text); {
		start := s.at
		switch c := s.next(); {
		case c == '\n' || isBlank(c):
		case c == '#' || c == ';':
			s.skipLine()
		case c == '[':
			section, ok = s.section()
		case isLetter(c) && section != "":
			s.at = start
			entry := setting{key: section + "." + s.word("")}
			s.skipBlanks()
			if entry.bare = s.peek() == '\n'; !entry.bare {
				entry.value, ok = s.value()
			}
			all = append(all, placed{entry, start, s.at})
		default:
			ok = false
		}
		if !ok {
			return nil, errSyntax
		}
	}
	return all, nil
}

func isBlank(c byte) bool  { return c == ' ' || c == '\t' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// scanner reads CR LF, and the end of the text, as LF.
type scanner struct {
	text []byte
	at   int
}

func (s *scanner) peek() byte {
	if s.at == len(s.text) || s.text[s.at] == '\r' {
		return '\n'
	}
	return s.text[s.at]
}

func (s *scanner) next() byte {
	c := s.peek()
	if s.at < len(s.text) && s.text[s.at] == '\r' {
		s.at++
	}
	s.at = min(s.at+1, len(s.text))
	return c
}

func (s *scanner) skipBlanks() {
	for isBlank(s.peek()) {
		s.at++
	}
}

// skipLine stops before the line's end.
func (s *scanner) skipLine() {
	for s.peek() != '\n' {
		s.at++
	}
}

// word reads letters, digits, hyphens and any of extra, into lower case.
func (s *scanner) word(extra string) string {
	start := s.at
	for c := s.peek(); isLetter(c) || strings.IndexByte("0123456789-"+extra, c) >= 0; c = s.peek() {
		s.at++
	}
	return strings.ToLower(string(s.text[start:s.at]))
}

// section reads a header from after its "[".
func (s *scanner) section() (string, bool) {
	name := []byte(s.word("."))
	if len(name) == 0 {
		return "", false
	}
	if isBlank(s.peek()) {
		if s.skipBlanks(); s.next() != '"' {
			return "", false
		}
		name = append(name, '.')
		for c := s.next(); c != '"'; c = s.next() {
			if c == '\\' {
				c = s.next()
			}
			if c == '\n' {
				return "", false
			}
			name = append(name, c)
		}
	}
	return string(name), s.next() == ']'
}

var unescaped = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '\\': `\`, '"': `"`}

// value reads from the "=" up to the line's end. An unquoted tab stays a tab, though
// git before 2.45 makes it a space; no rule tells the two apart.
func (s *scanner) value() (string, bool) {
	if s.next() != '=' {
		return "", false
	}
	var value []byte
	quoted, kept := false, 0
	for s.peek() != '\n' {
		switch c := s.next(); {
		case !quoted && (c == '#' || c == ';'):
			s.skipLine()
			continue
		case !quoted && isBlank(c):
			if len(value) > 0 {
				value = append(value, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\':
			escaped, known := unescaped[s.next()]
			if !known {
				return "", false
			}
			value = append(value, escaped...)
		default:
			value = append(value, c)
		}
		kept = len(value)
	}
	return string(value[:kept]), !quoted
}
