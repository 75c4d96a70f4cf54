package screen

import (
	"encoding/base64"
	"slices"
)

// Guard stands between an untrusted program's output and a person's terminal. It
// lets through only what is known to act on that terminal's own screen, so that
// the program can neither read the clipboard nor reach anything else. The zero
// value is ready.
type Guard struct {
	// Copy, if set, gets each decoded OSC 52 copy. No OSC 52 is ever in the output.
	Copy func(text []byte)
	// TextOnly keeps only text, LF, CR, tab and SGR, for logs.
	TextOnly bool

	parser   parser
	linkOpen bool
}

// Filter appends what is allowed of p, which may be cut anywhere. It appends
// whole characters and sequences only.
func (g *Guard) Filter(dst, p []byte) []byte {
	for len(p) > 0 {
		if n := g.parser.plainLen(p); n > 0 {
			dst, p = append(dst, p[:n]...), p[n:]
			continue
		}
		kind, n := g.parser.next(p)
		dst, p = g.appendAllowed(dst, kind), p[n:]
	}
	return dst
}

func (g *Guard) appendAllowed(dst []byte, kind token) []byte {
	s, raw, allowed := &g.parser.sequence, g.parser.raw, false
	switch {
	case kind == asciiToken || kind == textToken || kind == csiToken && s.id == 'm':
		allowed = true
	case kind == controlToken:
		b := raw[0]
		allowed = b == '\n' || b == '\r' || b == '\t' || !g.TextOnly && b >= bel && b <= shiftIn
	case kind == oscToken:
		return g.appendOSC(dst, raw)
	case g.TextOnly:
	case kind == escToken:
		allowed = isSafeEscape(s.id)
	case kind != csiToken:
	case s.id == 'h' || s.id == 'l':
		return s.appendKept(dst, func(mode int) bool { return ansiMode(mode) != 0 })
	case s.id == question|'h' || s.id == question|'l':
		return s.appendKept(dst, isSafePrivateMode)
	default:
		allowed = isSafeCSI(s)
	}
	if allowed {
		dst = append(dst, raw...)
	}
	return dst
}

func (g *Guard) appendOSC(dst, raw []byte) []byte {
	switch command, data, end := splitOSC(raw); {
	case command == 52:
		if encoded := copiedBase64(data); encoded != nil && g.Copy != nil {
			if text, err := base64.RawStdEncoding.AppendDecode(nil, encoded); err == nil {
				g.Copy(text)
			}
		}
	case g.TextOnly:
	case command == 0 || command == 1 || command == 2 || command == 133:
		dst = append(dst, raw...)
	case command == 8:
		// A refused link still ends the one before it.
		wasOpen := g.linkOpen
		if g.linkOpen = isSafeLink(data); g.linkOpen || string(data) == ";" {
			dst = append(dst, raw...)
		} else if wasOpen {
			dst = append(dst, closeLink...)
		}
	default:
		eachColor(command, data, func(slot int, spec []byte) { dst = appendColor(dst, slot, string(spec), end) })
	}
	return dst
}

// isSafeEscape leaves out, among others, whatever changes how a terminal reads
// the bytes that follow: ESC % leaves UTF-8, and ESC k starts a string in tmux.
func isSafeEscape(id sequenceID) bool {
	switch id {
	case '7', '8', 'D', 'E', 'H', 'M', '=', '>', 'c', 'n', 'o', hash | '8':
		return true
	}
	return new(charsets).designate(id)
}

// unemulatedModes are harmless private modes that start off and that a Terminal
// lacks: side margins, grapheme clusters, and reports of the theme and the size.
var unemulatedModes = [...]int{69, 2027, 2031, 2048}

func isSafePrivateMode(number int) bool {
	switch number {
	case 6, 47, 1047, 1048, 1049:
		return true
	}
	return privateMode(number) != 0 || slices.Contains(mouseTrackings[:], number) ||
		slices.Contains(mouseEncodings[:], number) || slices.Contains(unemulatedModes[:], number)
}

func isSafeCSI(s *sequence) bool {
	switch first := s.params[0]; s.id {
	case '@', 'A', 'B', 'C', 'D', 'E', 'F', 'G', 'H', 'I', 'J', 'K', 'L', 'M', 'P', 'S', 'X', 'Z',
		'`', 'a', 'b', 'd', 'e', 'f', 'g', 'r', 's', 'u', question | 'J', question | 'K', question | 'W',
		space | '@', space | 'A', space | 'q', apostrophe | '}', apostrophe | '~', bang | 'p',
		greater | 'u', less | 'u', equals | 'u', question | 'u',
		'c', greater | 'c', greater | 'q', question | 'm', dollar | 'p':
		return true
	case 'T':
		return s.count == 1
	case 'n':
		return s.count == 1 && (first == 5 || first == 6)
	case question | 'n':
		return s.count == 1 && (first == 6 || first == 996) // the cursor's place, the theme
	case question | dollar | 'p':
		return s.count == 1 && isSafePrivateMode(first)
	case greater | 'm', greater | 'n':
		return isModifyOtherKeys(s)
	case 't':
		// Some terminals read further parameters as further operations.
		sizeReport := s.count == 1 && (first == 14 || first == 16 || first == 18 || first == 19)
		titleStack := s.count <= 3 && (first == 22 || first == 23) && s.param(1, 0) <= 2 && s.param(2, 0) == 0
		return sizeReport || titleStack
	}
	return false
}

// CopySequence asks a terminal to put text in its clipboard.
func CopySequence(text []byte) string {
	return "\x1b]52;c;" + base64.StdEncoding.EncodeToString(text) + "\a"
}
