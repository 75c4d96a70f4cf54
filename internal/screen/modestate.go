package screen

import "slices"

// modeSet holds the modes that are simply on or off.
type modeSet uint16

const (
	cursorKeys modeSet = 1 << iota
	reverseVideo
	autowrap
	cursorBlink
	cursorVisible
	reverseWrap
	keypad
	focusEvents
	alternateScroll
	bracketedPaste
	synchronized
	insertMode
	newlineMode

	defaultModes = autowrap | cursorVisible
	// A person's settings choose how these start, so viewers are told of them
	// only once a program has chosen.
	preferenceModes = cursorBlink | alternateScroll
)

var privateModes = [...]struct {
	number int
	mode   modeSet
}{
	{1, cursorKeys}, {5, reverseVideo}, {7, autowrap}, {12, cursorBlink}, {25, cursorVisible},
	{45, reverseWrap}, {66, keypad}, {1004, focusEvents}, {1007, alternateScroll},
	{2004, bracketedPaste}, {2026, synchronized},
}

var (
	mouseTrackings = [...]int{9, 1000, 1002, 1003}
	mouseEncodings = [...]int{1005, 1006, 1015, 1016}
)

func privateMode(number int) modeSet {
	for _, m := range privateModes {
		if m.number == number {
			return m.mode
		}
	}
	return 0
}

func ansiMode(number int) modeSet {
	switch number {
	case 4:
		return insertMode
	case 20:
		return newlineMode
	}
	return 0
}

type modeState struct {
	on, chosen modeSet // chosen has the modes that a program has set or reset
	tracking   int     // one of mouseTrackings, or 0
	// encodings lists the mouse encodings asked for. The last is in force, and a
	// viewer that lacks it falls back on an earlier one.
	encodings       []int
	cursorShape     int // as in DECSCUSR
	modifyOtherKeys int
}

// set reports whether mode is one at all.
func (m *modeState) set(mode modeSet, on bool) bool {
	m.chosen |= mode
	m.on &^= mode
	if on {
		m.on |= mode
	}
	return mode != 0
}

func (m *modeState) encoding() int {
	if len(m.encodings) == 0 {
		return 0
	}
	return m.encodings[len(m.encodings)-1]
}

func (m *modeState) setEncoding(number int, on bool) {
	if !on && number == m.encoding() {
		m.encodings = m.encodings[:0]
	}
	m.encodings = slices.DeleteFunc(m.encodings, func(n int) bool { return n == number })
	if on {
		m.encodings = append(m.encodings, number)
	}
}

// setPrivateMode reports whether the mode is known.
func (t *Terminal) setPrivateMode(number int, on bool) bool {
	switch {
	case number == 6:
		t.origin = on
		t.moveTo(0, 0)
	case number == 47 || number == 1047:
		t.showAlternate(on)
	case number == 1048 && on:
		t.saveCursor()
	case number == 1048:
		t.restoreCursor()
	case number == 1049 && on:
		t.saveCursor()
		t.showAlternate(true)
	case number == 1049:
		t.showAlternate(false)
		t.restoreCursor()
	case slices.Contains(mouseTrackings[:], number):
		if t.modes.tracking = 0; on {
			t.modes.tracking = number
		}
	case slices.Contains(mouseEncodings[:], number):
		t.modes.setEncoding(number, on)
	default:
		return t.modes.set(privateMode(number), on)
	}
	return true
}

func (t *Terminal) privateModeState(number int) (on, known bool) {
	switch {
	case number == 6:
		return t.origin, true
	case number == 47 || number == 1047 || number == 1049:
		return t.grid == &t.alternate, true
	case number == 1048:
		return true, true
	case slices.Contains(mouseTrackings[:], number):
		return t.modes.tracking == number, true
	case slices.Contains(mouseEncodings[:], number):
		return t.modes.encoding() == number, true
	}
	mode := privateMode(number)
	return t.modes.on&mode != 0, mode != 0
}

// appendTo appends what sets the modes in which as they are in m.
func (m modeSet) appendTo(dst []byte, which modeSet) []byte {
	for _, p := range privateModes {
		if which&^keypad&p.mode != 0 {
			dst = appendMode(dst, "\x1b[?", p.number, m&p.mode != 0)
		}
	}
	for _, number := range [...]int{4, 20} {
		if mode := ansiMode(number); which&mode != 0 {
			dst = appendMode(dst, "\x1b[", number, m&mode != 0)
		}
	}
	// More terminals know these than mode 66.
	if which&m&keypad != 0 {
		dst = append(dst, esc, '=')
	} else if which&keypad != 0 {
		dst = append(dst, esc, '>')
	}
	return dst
}

func appendMode(dst []byte, start string, number int, on bool) []byte {
	dst = appendInt(append(dst, start...), number)
	if on {
		return append(dst, 'h')
	}
	return append(dst, 'l')
}
