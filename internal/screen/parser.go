package screen

import "unicode/utf8"

const (
	bel      = 0x07
	shiftOut = 0x0e
	shiftIn  = 0x0f
	cancel   = 0x18
	subst    = 0x1a
	esc      = 0x1b
	del      = 0x7f
)

// The longest sequences that are read, in bytes. A longer one is skipped.
const (
	maxCSI  = 256
	maxOSC  = 4096
	maxCopy = 1 << 20 // the base64 of an OSC 52
)

type token uint8

const (
	noToken      token = iota // input was held or skipped
	asciiToken                // printable ASCII
	textToken                 // printable characters, not all ASCII
	controlToken              // one C0 control
	escToken
	csiToken
	oscToken
)

type parserState uint8

const (
	ground parserState = iota
	inRune
	inEscape
	inCSI
	inOSC
	inOSCEscape
	inString // DCS, SOS, PM or APC
	inStringEscape
)

// parser splits a terminal's output into tokens, which are the same, but for
// the lengths of text, wherever the output is cut. A token is whole and well
// formed, so tokens can be left out without their neighbours joining. C1
// controls, DEL, strings other than OSC and malformed sequences yield none.
// Invalid UTF-8 yields U+FFFD.
type parser struct {
	sequence        // the last escToken or csiToken
	raw      []byte // the last token's bytes

	state parserState
	held  []byte // the start of an unfinished token
}

// next reads at most one token from p, which is not empty, and returns how many
// bytes it used. That is none when the first byte ends an unfinished token
// without being a part of it.
func (r *parser) next(p []byte) (token, int) {
	if r.state != ground {
		return r.resume(p)
	}
	switch b := p[0]; {
	case b == esc:
		if len(p) > 2 && p[1] == '[' {
			if n := r.parseCSI(p); n > 0 {
				return r.finishCSI(p[:n]), n
			}
		}
		r.begin(inEscape, b)
	case b < ' ':
		r.raw = p[:1]
		return controlToken, 1
	case b < del:
		n := asciiLen(p)
		r.raw = p[:n]
		return asciiToken, n
	case b > del:
		if n := textLen(p); n > 0 {
			r.raw = p[:n]
			return textToken, n
		}
		r.begin(inRune, b)
		return r.finishRune(), 1
	}
	return noToken, 1
}

// plainLen returns how many bytes at the start of p are text, CR, LF or tab.
// A caller with no interest in those may take them instead of calling next.
func (r *parser) plainLen(p []byte) int {
	if r.state != ground {
		return 0
	}
	return plainLen(p)
}

func (r *parser) begin(state parserState, b byte) {
	if cap(r.held) > 2*maxOSC {
		r.held = nil
	}
	r.state, r.held = state, append(r.held[:0], b)
}

func (r *parser) resume(p []byte) (token, int) {
	b := p[0]
	switch {
	case r.state == inRune:
		r.held = append(r.held, b)
		if c, n := utf8.DecodeRune(r.held); c == utf8.RuneError && n == 1 && utf8.FullRune(r.held) {
			return r.finishRune(), 0
		}
		return r.finishRune(), 1
	case b == cancel || b == subst:
		r.state = ground
		return noToken, 1
	case r.state >= inOSC:
		return r.resumeString(p)
	case b == esc || b > del:
		r.state = ground
		return noToken, 0
	case b < ' ':
		r.raw = p[:1]
		return controlToken, 1
	case b == del:
		return noToken, 1
	}
	if len(r.held) <= maxCSI {
		r.held = append(r.held, b)
	}
	if r.state == inEscape && b >= '0' {
		return r.finishEscape(b), 1
	}
	if r.state == inCSI && b >= '@' {
		r.state = ground
		if r.parseCSI(r.held) > 0 {
			return r.finishCSI(r.held), 1
		}
	}
	return noToken, 1
}

func (r *parser) finishRune() token {
	if !utf8.FullRune(r.held) {
		return noToken
	}
	r.state = ground
	c, _ := utf8.DecodeRune(r.held)
	if c < firstAfterC1 {
		return noToken
	}
	r.held = utf8.AppendRune(r.held[:0], c)
	r.raw = r.held
	return textToken
}

func (r *parser) finishEscape(final byte) token {
	r.state, r.raw, r.id = ground, r.held, sequenceID(final)
	switch {
	case len(r.held) > 3:
	case len(r.held) == 3:
		r.id |= sequenceID(r.held[1]) << 8
		return escToken
	case final == '[':
		r.state = inCSI
	case final == ']':
		r.state = inOSC
	case final == 'P' || final == 'X' || final == '^' || final == '_':
		r.state = inString
	default:
		return escToken
	}
	return noToken
}

func (r *parser) finishCSI(raw []byte) token {
	r.raw = raw
	if r.clamped {
		// Terminals differ in what they make of a huge number.
		r.held = r.appendCSI(r.held[:0])
		r.raw = r.held
	}
	return csiToken
}

func (r *parser) resumeString(p []byte) (token, int) {
	b := p[0]
	switch {
	case r.state == inOSCEscape && b == '\\':
		return r.finishOSC(stringEnd), 1
	case r.state == inStringEscape && b == '\\':
		r.state = ground
	case r.state == inStringEscape && b == esc:
		r.state = inString // a multiplexer's pass-through doubles each ESC
	case r.state == inOSCEscape || r.state == inStringEscape:
		r.begin(inEscape, esc)
		return noToken, 0
	case r.state == inOSC && b == bel:
		return r.finishOSC("\a"), 1
	case r.state == inOSC && b == esc:
		r.state = inOSCEscape
	case b == esc:
		r.state = inStringEscape
	case b >= ' ':
		n := 1
		for n < len(p) && p[n] >= ' ' {
			n++
		}
		if r.state == inOSC {
			r.held = append(r.held, p[:min(n, maxCopy+maxOSC-len(r.held))]...)
		}
		return noToken, n
	}
	return noToken, 1
}

func (r *parser) finishOSC(end string) token {
	r.state = ground
	body := r.held[2:]
	if len(body) > maxOSC && !hasPrefix(body, "52;") || len(r.held) == maxCopy+maxOSC || textLen(body) < len(body) {
		return noToken
	}
	r.held = append(r.held, end...)
	r.raw = r.held
	return oscToken
}
