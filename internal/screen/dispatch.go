package screen

func (t *Terminal) control(b byte) bool {
	switch b {
	case '\r':
		t.x = 0
	case '\n', '\v', '\f':
		t.lineFeed()
	case '\b':
		t.backspace()
	case '\t':
		t.tab(1)
	case shiftOut:
		t.charsets.shift = 1
	case shiftIn:
		t.charsets.shift = 0
	case bel:
		t.signal(Signal{State: Rang})
	default:
		return false
	}
	return true
}

func (t *Terminal) escape(id sequenceID) bool {
	switch id {
	case '7':
		t.saveCursor()
	case '8':
		t.restoreCursor()
	case 'D':
		t.index()
	case 'E':
		t.x = 0
		t.index()
	case 'H':
		t.tabs.set(t.column(), true)
	case 'M':
		t.reverseIndex()
	case '=', '>':
		t.modes.set(keypad, id == '=')
	case 'c':
		t.reset()
	case 'n', 'o':
		t.charsets.shift = 2 + id.final() - 'n'
	case hash | '8':
		t.alignmentPattern()
	default:
		return t.charsets.designate(id)
	}
	return true
}

func (t *Terminal) csi(s *sequence) bool {
	if s.id == 'm' {
		t.pen.applySGR(s)
		return true
	}
	return t.move(s) || t.edit(s) || t.configure(s)
}

// move carries out s if it is a movement of the cursor.
func (t *Terminal) move(s *sequence) bool {
	switch n := s.param(0, 1); s.id {
	case 'A':
		t.moveDown(t.x, -n)
	case 'B':
		t.moveDown(t.x, n)
	case 'C', 'a':
		t.moveTo(t.x+n, t.y)
	case 'D':
		t.moveTo(t.column()-n, t.y)
	case 'E':
		t.moveDown(0, n)
	case 'F':
		t.moveDown(0, -n)
	case 'G', '`':
		t.moveTo(n-1, t.y)
	case 'H', 'f':
		t.moveTo(s.param(1, 1)-1, t.originRow()+n-1)
	case 'd':
		t.moveTo(t.x, t.originRow()+n-1)
	case 'e':
		t.moveTo(t.x, t.y+n)
	case 'I':
		t.tab(n)
	case 'Z':
		t.tab(-n)
	case 's':
		t.saveCursor()
	case 'u':
		t.restoreCursor()
	default:
		return false
	}
	return true
}

// edit carries out s if it erases or shifts what is on the screen.
func (t *Terminal) edit(s *sequence) bool {
	switch n := s.param(0, 1); s.id {
	case 'J', question | 'J':
		t.eraseInDisplay(s.params[0])
	case 'K', question | 'K':
		t.eraseInLine(s.params[0])
	case 'X':
		t.x = t.column()
		t.grid.row(t.y).erase(t.x, min(t.x+n, t.cols), t.cols, t.blank())
	case '@':
		t.x = t.column()
		t.grid.row(t.y).insert(t.x, n, t.cols, t.blank())
	case 'P':
		t.x = t.column()
		t.grid.row(t.y).remove(t.x, n, t.cols, t.blank())
	case 'L':
		t.editLines(t.insertRows, n)
	case 'M':
		t.editLines(t.removeRows, n)
	case 'S':
		t.scrollUp(n, false)
	case 'T':
		if s.count > 1 { // highlight mouse tracking
			return false
		}
		t.insertRows(t.top, n)
	case space | '@':
		t.editColumns((*row).remove, 0, n)
	case space | 'A':
		t.editColumns((*row).insert, 0, n)
	case apostrophe | '}':
		t.editColumns((*row).insert, t.column(), n)
	case apostrophe | '~':
		t.editColumns((*row).remove, t.column(), n)
	default:
		return false
	}
	return true
}

// configure carries out every other sequence that is known.
func (t *Terminal) configure(s *sequence) bool {
	switch first := s.params[0]; s.id {
	case 'b':
		return t.repeat(s.param(0, 1))
	case 'h', 'l':
		t.forward = s.appendKept(t.forward, func(mode int) bool { return t.modes.set(ansiMode(mode), s.id == 'h') })
		return false
	case question | 'h', question | 'l':
		t.forward = s.appendKept(t.forward, func(mode int) bool { return t.setPrivateMode(mode, s.id.final() == 'h') })
		return false
	case 'r':
		t.setMargins(s.param(0, 1)-1, min(s.param(1, t.rows), t.rows)-1)
	case 'g':
		t.clearTabs(first)
	case question | 'W':
		if first != 5 {
			return false
		}
		t.tabs = defaultTabs()
	case bang | 'p':
		t.softReset()
	case space | 'q':
		if first > 6 {
			return false
		}
		t.modes.cursorShape = first
	case greater | 'm', greater | 'n':
		return t.modes.setModifyOtherKeys(s)
	case greater | 'u', less | 'u', equals | 'u':
		t.grid.keyboard.apply(s)
	case 't':
		t.windowOperation(s)
		return false
	default:
		t.query(s)
		return false
	}
	return true
}
