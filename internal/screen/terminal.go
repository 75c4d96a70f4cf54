// Package screen emulates a terminal, and stands between a program and a real one.
//
// A Terminal keeps the state of a session, so that a viewer can attach at any
// moment. A Guard keeps a program's output from reaching past the screen of a
// person's terminal, Modes puts that terminal back as it was, and DetachKeys
// finds the keys that end a visit. None is safe for concurrent use.
package screen

// MaxCols and MaxRows bound a Terminal's size. The least is 2 columns and 1 row.
const MaxCols, MaxRows = 1000, 500

// cursor is the state that DECSC saves.
type cursor struct {
	x, y     int // x is the number of columns while a wrap is pending
	pen      style
	charsets charsets
	origin   bool // rows are counted from the top margin
}

// Terminal is an emulated xterm.
type Terminal struct {
	cols, rows      int
	main, alternate grid
	grid            *grid // the one shown
	history         history
	clusters, links pool

	cursor
	top, bottom int // the margins, inclusive
	tabs        tabStops
	// afterText is whether the last thing done was to print the character before
	// the cursor. Only then may REP repeat it.
	afterText bool

	modes   modeState
	title   titleState
	palette palette

	parser           parser
	widths           widthCache
	forward, replies []byte
	signals          []Signal
	scratch          []byte
	answer           []byte // the start of a viewer's answer to ColorQuery
}

// New returns a blank terminal.
func New(cols, rows int) *Terminal {
	t := &Terminal{}
	t.cols, t.rows = clampSize(cols, rows)
	t.main.ring, t.alternate.ring = make([]row, t.rows), make([]row, t.rows)
	t.reset()
	return t
}

func clampSize(cols, rows int) (int, int) {
	return clamp(cols, 2, MaxCols), clamp(rows, 1, MaxRows)
}

func clamp(n, low, high int) int { return max(low, min(n, high)) }

// Size returns the size of the screen.
func (t *Terminal) Size() (cols, rows int) { return t.cols, t.rows }

// Scrolled returns how many lines have ever gone into the scrollback.
func (t *Terminal) Scrolled() uint64 { return t.history.total }

// Feed takes a program's output, cut anywhere. forward is what live viewers get,
// and replies go to the program's input. Both are valid until the next call.
//
// forward holds whole characters and sequences, and of those only what Redraw can
// reproduce and what leaves no state, such as bells and OSC 52 copies. It holds
// no queries.
func (t *Terminal) Feed(p []byte) (forward, replies []byte) {
	if cap(t.forward) > 4*len(p)+maxCopy/4 {
		t.forward = nil
	}
	t.forward, t.replies, t.signals = t.forward[:0], t.replies[:0], t.signals[:0]
	for len(p) > 0 {
		kind, n := t.parser.next(p)
		p = p[n:]
		if t.apply(kind) {
			if raw := t.parser.raw; len(raw) == 1 {
				t.forward = append(t.forward, raw[0])
			} else {
				t.forward = append(t.forward, raw...)
			}
		}
	}
	return t.forward, t.replies
}

// apply carries out the parser's last token. Like each function that it calls, it
// reports whether viewers get the token as it is; if not, it may have forwarded
// something in its place.
func (t *Terminal) apply(kind token) (pass bool) {
	switch kind {
	case noToken:
		return false
	case asciiToken:
		t.printASCII(t.parser.raw)
		return true
	case textToken:
		t.printText(t.parser.raw)
		return true
	case controlToken:
		pass = t.control(t.parser.raw[0])
	case escToken:
		pass = t.escape(t.parser.id)
	case csiToken:
		pass = t.csi(&t.parser.sequence)
	case oscToken:
		pass = t.osc(t.parser.raw)
	}
	t.afterText = false
	return pass
}

// reset is RIS. As in xterm, the title and the colours outlast it.
func (t *Terminal) reset() {
	t.cursor, t.modes, t.tabs = cursor{}, modeState{on: defaultModes}, defaultTabs()
	t.top, t.bottom = 0, t.rows-1
	for _, t.grid = range []*grid{&t.alternate, &t.main} {
		t.eraseRows(0, t.rows)
		t.grid.saved, t.grid.keyboard = cursor{}, keyboardStack{}
	}
	t.history.clear()
}

// softReset is DECSTR.
func (t *Terminal) softReset() {
	const affected = cursorKeys | keypad | insertMode | autowrap | reverseWrap | cursorVisible
	t.modes.on = t.modes.on&^affected | defaultModes&affected
	t.modes.cursorShape = 0
	t.cursor, t.grid.saved = cursor{x: t.x, y: t.y}, cursor{}
	t.top, t.bottom = 0, t.rows-1
}
