package screen

const (
	ctrlBracket = 0x1d
	pasteStart  = "\x1b[200~"
	pasteEnd    = "\x1b[201~"

	maxInputSequence = 64
	maxHeldInput     = 1024
)

// DetachKeys finds Ctrl-] pressed twice in a row in a person's input, under any
// keyboard mode, but not in a bracketed paste. The zero value is ready.
//
// A first Ctrl-] is held until the next key. So is an unfinished sequence, but
// for an ESC that ends a read, which may be a key and is never delayed. If that
// ESC turns out to start a Ctrl-], the press still counts.
type DetachKeys struct {
	pressed bool   // the last key was Ctrl-]
	held    []byte // that press, and the events since that are not keys

	event []byte // an unfinished sequence
	sent  int    // how much of event has been passed on

	pasting bool
	matched int // how much of pasteEnd the paste ends with
}

// Filter appends to dst the input that is for the program. p may be cut anywhere.
// When it reports a detach, the held input and the rest of p are dropped.
func (d *DetachKeys) Filter(dst, p []byte) (out []byte, detach bool) {
	for _, b := range p {
		if d.pasting {
			dst = append(dst, b)
			d.watchPaste(b)
			continue
		}
		if len(d.event) > 0 && !continuesEvent(d.event, b) {
			dst, _ = d.finishEvent(dst, otherKey)
		}
		if d.event = append(d.event, b); !isWholeEvent(d.event) {
			continue
		}
		d.pasting = string(d.event) == pasteStart
		if dst, detach = d.finishEvent(dst, classify(d.event)); detach {
			return dst, true
		}
	}
	if len(d.event) == 1 {
		dst = d.Flush(dst)
	}
	return dst, false
}

// Holding reports whether input is held. The caller then calls Flush after a pause.
func (d *DetachKeys) Holding() bool { return len(d.held) > 0 || d.sent < len(d.event) }

// Flush appends the held input. A second Ctrl-] after that still detaches.
func (d *DetachKeys) Flush(dst []byte) []byte {
	dst = append(append(dst, d.held...), d.event[d.sent:]...)
	d.held, d.sent = d.held[:0], len(d.event)
	return dst
}

func (d *DetachKeys) finishEvent(dst []byte, kind eventKind) (out []byte, detach bool) {
	if kind == detachKey && d.pressed {
		*d = DetachKeys{}
		return dst, true
	}
	hold := kind == detachKey || kind == notAKey && len(d.held) > 0
	if hold && d.sent == 0 && len(d.held) < maxHeldInput {
		d.held = append(d.held, d.event...)
	} else {
		dst = d.Flush(dst)
	}
	if kind != notAKey {
		d.pressed = kind == detachKey
	}
	d.event, d.sent = d.event[:0], 0
	return dst, false
}

func (d *DetachKeys) watchPaste(b byte) {
	switch b {
	case pasteEnd[d.matched]:
		if d.matched++; d.matched == len(pasteEnd) {
			d.pasting, d.matched = false, 0
		}
	case esc:
		d.matched = 1
	default:
		d.matched = 0
	}
}
