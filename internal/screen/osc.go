package screen

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

const (
	maxTitle      = 512
	maxTitleStack = 10
	maxLink       = 2048
	closeLink     = "\x1b]8;;" + stringEnd
)

// splitOSC returns the parts of an oscToken. command is -1 if it is not a plain number.
func splitOSC(raw []byte) (command int, data []byte, end string) {
	if end = stringEnd; raw[len(raw)-1] == bel {
		end = "\a"
	}
	number, data := cutField(raw[2 : len(raw)-len(end)])
	if len(number) > 1 && number[0] == '0' {
		return -1, nil, end
	}
	return decimal(number), data, end
}

func cutField(p []byte) (field, rest []byte) {
	if i := bytes.IndexByte(p, ';'); i >= 0 {
		return p[:i], p[i+1:]
	}
	return p, nil
}

func (t *Terminal) osc(raw []byte) bool {
	switch command, data, end := splitOSC(raw); command {
	case 0, 2:
		t.title.set(data)
		return true
	case 1, 133: // the icon's name, and a shell's marks around its prompts
		return true
	case 8:
		return t.setLink(data)
	case 9, 777:
		t.notify(command, data)
		return false
	case 7501:
		t.programStatus(data, end)
		return false
	case 52:
		return copiedBase64(data) != nil
	default:
		eachColor(command, data, func(slot int, spec []byte) { t.changeColor(slot, spec, end) })
		return false
	}
}

// copiedBase64 returns the unpadded text of an OSC 52 copy, or nil if data is
// anything else, such as a request to read the clipboard.
func copiedBase64(data []byte) []byte {
	targets, text := cutField(data)
	if len(text) > maxCopy || !consistsOf(targets, "") {
		return nil
	}
	if text = bytes.TrimRight(text, "="); len(text) == 0 || !consistsOf(text, "+/") {
		return nil
	}
	return text
}

// consistsOf reports whether p holds only ASCII letters, digits and bytes of others.
func consistsOf(p []byte, others string) bool {
	for _, b := range p {
		if b|0x20-'a' >= 26 && b-'0' >= 10 && !slices.Contains([]byte(others), b) {
			return false
		}
	}
	return true
}

// isSafeLink reports whether the data of an OSC 8 opens a link to the web or to
// mail. Other schemes name things on the viewer's machine.
func isSafeLink(data []byte) bool {
	_, uri := cutField(data)
	for _, scheme := range [...]string{"https://", "http://", "mailto:"} {
		if len(uri) > len(scheme) && bytes.EqualFold(uri[:len(scheme)], []byte(scheme)) {
			return len(data) <= maxLink
		}
	}
	return false
}

func (t *Terminal) setLink(data []byte) bool {
	if t.pen.link = 0; isSafeLink(data) {
		t.pen.link = t.links.intern(data, maxLinks, t.markLinks)
		return true
	}
	t.forward = append(t.forward, closeLink...)
	return false
}

func (t *Terminal) appendLink(dst []byte, link uint16) []byte {
	if link == 0 {
		return append(dst, closeLink...)
	}
	return append(append(append(dst, "\x1b]8;"...), t.links.text(link)...), stringEnd...)
}

type titleState struct {
	text   string
	chosen bool // until a program sets a title, viewers keep their own
	stack  []string
}

func (s *titleState) set(text []byte) {
	n := min(len(text), maxTitle)
	for n < len(text) && !utf8.RuneStart(text[n]) {
		n--
	}
	if s.chosen = true; s.text != string(text[:n]) {
		s.text = string(text[:n])
	}
}

func (s *titleState) push() {
	if len(s.stack) == maxTitleStack {
		s.stack = slices.Delete(s.stack, 0, 1)
	}
	s.stack = append(s.stack, s.text)
}

// pop reports whether the title changed.
func (s *titleState) pop() bool {
	if len(s.stack) == 0 {
		return false
	}
	was, last := s.text, len(s.stack)-1
	s.text, s.stack = s.stack[last], s.stack[:last]
	return s.text != was
}

func (s *titleState) appendTo(dst []byte) []byte {
	if !s.chosen {
		return dst
	}
	return append(append(append(dst, "\x1b]2;"...), s.text...), bel)
}
