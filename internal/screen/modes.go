package screen

import "slices"

// Modes watches guarded output on its way to a person's terminal, in order to
// undo what it changes there. The zero value is ready.
type Modes struct {
	// state follows the sequences that change settings. It gets no text, and does
	// not know the real size, so its grids and its cursor's place mean nothing.
	state *Terminal

	entered     int   // the mode that showed the alternate screen
	stray       []int // private modes left on, where state may not know
	tabsChanged bool
	titles      int // pushed and not popped
}

// Write never fails. p may be cut anywhere.
func (m *Modes) Write(p []byte) (int, error) {
	if m.state == nil {
		m.state = New(2, MaxRows)
	}
	t := m.state
	for rest := p; len(rest) > 0; {
		if rest = rest[t.parser.plainLen(rest):]; len(rest) == 0 {
			break
		}
		kind, n := t.parser.next(rest)
		if rest = rest[n:]; m.note(kind) {
			t.apply(kind)
			t.forward, t.replies = t.forward[:0], t.replies[:0]
		}
	}
	return len(p), nil
}

// note records what state cannot, and reports whether the token concerns state.
func (m *Modes) note(kind token) bool {
	r := &m.state.parser
	switch kind {
	case controlToken:
		return r.raw[0] == shiftIn || r.raw[0] == shiftOut
	case escToken:
		if r.id == 'H' || r.id == 'c' {
			m.tabsChanged = r.id == 'H'
		}
		return r.id != 'D' && r.id != 'E' && r.id != 'M'
	case csiToken:
		return m.noteCSI(&r.sequence)
	}
	return kind == oscToken
}

func (m *Modes) noteCSI(s *sequence) bool {
	switch first := s.params[0]; {
	case s.id == 'g':
		m.tabsChanged = true
	case s.id == question|'W':
		m.tabsChanged = first != 5
	case s.id == 't' && first == 22:
		m.titles = min(m.titles+1, maxTitleStack)
	case s.id == 't' && first == 23:
		m.titles = max(m.titles-1, 0)
	case s.id == question|'h' || s.id == question|'l':
		for _, number := range s.params[:s.count] {
			m.noteMode(number, s.id.final() == 'h')
		}
	}
	return s.id.final() >= 'h' // the others move the cursor or edit the screen
}

func (m *Modes) noteMode(number int, on bool) {
	switch {
	case number == 47 || number == 1047 || number == 1049:
		if on && m.state.grid == &m.state.main {
			m.entered = number
		}
	// Some terminals keep each mouse mode apart, so that resetting one leaves the others.
	case slices.Contains(mouseTrackings[:], number), slices.Contains(mouseEncodings[:], number),
		slices.Contains(unemulatedModes[:], number):
		m.stray = slices.DeleteFunc(m.stray, func(n int) bool { return n == number })
		if on {
			m.stray = append(m.stray, number)
		}
	}
}

// Undo returns what puts the terminal back as it was, which is nothing if nothing
// was changed. It does not move the cursor on the main screen, and does not change m.
func (m *Modes) Undo() []byte {
	t := m.state
	if t == nil {
		return nil
	}
	dst, now := m.appendMainScreen(nil)
	dst = appendKeyboardUndo(dst, t.main.keyboard)
	for _, number := range m.stray {
		dst = appendf(dst, "\x1b[?%l", number)
	}
	changed := t.modes.on ^ defaultModes
	if now.origin {
		// Resetting the mode homes the cursor, and DECRC would set it again.
		dst, changed = append(dst, "\x1b[!p"...), changed|autowrap
	}
	if now.origin || t.top != 0 || t.bottom != t.rows-1 {
		dst = append(dst, "\x1b7\x1b[r\x1b8"...)
	}
	if m.tabsChanged {
		tabs := defaultTabs()
		dst = append(tabs.appendTo(append(dst, "\x1b7"...), MaxCols), "\x1b8"...)
	}
	if now.charsets != (charsets{}) {
		dst = charsets{}.appendTo(dst)
	}
	dst = t.appendPen(dst, now.pen, style{})
	if t.modes.modifyOtherKeys != 0 {
		dst = append(dst, resetModifyOtherKeys...)
	}
	for _, slot := range t.palette.slots() {
		if t.palette.changed[slot] != "" {
			dst = appendColor(dst, slot, "", stringEnd)
		}
	}
	for range m.titles {
		dst = append(dst, "\x1b[23;0t"...)
	}
	if dst = defaultModes.appendTo(dst, changed); t.modes.cursorShape != 0 {
		dst = append(dst, "\x1b[0 q"...)
	}
	return dst
}

// appendMainScreen appends what clears the alternate screen's keyboard flags and
// leaves that screen. It returns the cursor's state after that.
func (m *Modes) appendMainScreen(dst []byte) ([]byte, cursor) {
	t, now := m.state, m.state.cursor
	flags := t.alternate.keyboard
	if t.grid == &t.main {
		if flags != (keyboardStack{}) {
			dst = append(appendKeyboardUndo(append(dst, enterAlternate...), flags), leaveAlternate...)
		}
		return dst, now
	}
	dst = appendKeyboardUndo(dst, flags)
	if t.top != 0 || t.bottom != t.rows-1 {
		dst = append(dst, "\x1b7\x1b[r\x1b8"...)
	}
	if m.entered == 1049 {
		// Terminals differ in how much of the saved state this brings back.
		saved := t.main.saved
		now.origin = now.origin || saved.origin
		if saved.pen != (style{}) {
			saved.pen.link = now.pen.link
			now.pen = saved.pen
		}
		if now.charsets == (charsets{}) {
			now.charsets = saved.charsets
		}
	}
	return appendf(dst, "\x1b[?%l", m.entered), now
}

func appendKeyboardUndo(dst []byte, k keyboardStack) []byte {
	switch {
	case k.depth == len(k.flags)-1: // it may be deeper in the real terminal
		return append(dst, clearKeyboard...)
	case k.depth > 0:
		dst = appendf(dst, "\x1b[<%u", k.depth)
	}
	if k.flags[0] != 0 {
		dst = append(dst, "\x1b[=0;1u"...)
	}
	return dst
}
