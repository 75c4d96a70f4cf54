// Package transcript stands between a conversation and a terminal: it turns a message into
// input, and what a program then shows into a reply. It does no I/O.
package transcript

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean returns text that no terminal takes for a key or a command. Lines end in a newline, but
// for the last. Any other control character, except a tab, becomes its picture, such as ␛.
func Clean(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	text = strings.TrimRight(strings.TrimLeft(text, "\ufeff"), "\n")
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
		case r < ' ':
			return '␀' + r
		case r == '\x7f':
			return '␡'
		case unicode.IsControl(r):
			return utf8.RuneError
		}
		return r
	}, text)
}

// Head returns as much of the start of text as fits in limit bytes.
func Head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// Tail returns as much of the end of text as fits in limit bytes.
func Tail(text string, limit int) string {
	start := max(0, len(text)-limit)
	for start < len(text) && !utf8.RuneStart(text[start]) {
		start++
	}
	return text[start:]
}

// Summary returns text as one short, clean line.
func Summary(text string) string {
	const most = 500
	return Head(strings.Join(strings.Fields(Clean(Head(text, 4*most))), " "), most)
}

// Mode is how a program is taking its input.
type Mode int

// The modes.
const (
	Lines  Mode = iota // the kernel gathers a line, and the program reads it whole
	Keys               // the program reads each key
	Pastes             // the same, and it has asked for pastes to be bracketed
)

// MaxLine is the most of a line that the kernel keeps in the mode Lines.
const MaxLine = 4094

// Input returns what types clean text, without the Enter that submits it. It fails if a line
// would be cut short.
func (m Mode) Input(text string) (input string, ok bool) {
	switch m {
	case Pastes:
		return "\x1b[200~" + strings.ReplaceAll(text, "\n", "\r") + "\x1b[201~", true
	case Keys:
		// A tab would ask for a completion.
		return strings.NewReplacer("\n", "\r", "\t", "    ").Replace(text), true
	}
	for line := range strings.SplitSeq(text, "\n") {
		if len(line) > MaxLine {
			return "", false
		}
	}
	return text, true
}
