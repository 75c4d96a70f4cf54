package screen

const (
	enterAlternate = "\x1b[?1049h"
	leaveAlternate = "\x1b[?1049l"
	clearScreen    = "\x1b[H\x1b[J" // CSI 2 J would copy the screen into some terminals' scrollback
	// plainPrinting turns off whatever changes where text goes or how it looks.
	plainPrinting = "\x1b[?6l\x1b[?69l\x1b[r\x1b[?7h\x1b[4l\x1b[0m\x1b(B\x0f" + closeLink
)

// Redraw appends what takes an xterm-like terminal of the same size, in any
// earlier state, to this one's state. It clears the viewer's screen, but not its
// scrollback, and scrolls in the kept lines numbered since or later: all of them
// for 0, and none for Scrolled().
//
// The title, the palette and the preferenceModes are left as the viewer has them
// unless the program has changed them. A synchronized update is always ended.
func (t *Terminal) Redraw(dst []byte, since uint64) []byte {
	// The alternate screen has state of its own even while it is hidden.
	dst = append(dst, "\x1b[?2026h"+enterAlternate+plainPrinting...)
	dst = t.alternate.keyboard.appendTo(dst)
	dst = append(appendSaved(dst, t.alternate.saved), "\x1b7"+leaveAlternate+plainPrinting...)

	dst = t.main.keyboard.appendTo(dst)
	dst = t.tabs.appendTo(dst, t.cols)
	dst = t.appendScreen(append(dst, clearScreen...), &t.main, since)
	dst = append(appendSaved(dst, t.main.saved), esc, '7')
	if t.grid == &t.alternate {
		dst = append(dst, enterAlternate+plainPrinting...)
		dst = t.tabs.appendTo(dst, t.cols) // some terminals keep stops for each screen
		dst = t.appendScreen(append(dst, clearScreen...), &t.alternate, t.Scrolled())
	} else {
		dst = append(dst, plainPrinting...)
	}
	return t.appendCursor(t.appendSettings(dst))
}

// appendScreen prints the scrollback and then every row of g, from the top of a
// blank screen. That leaves the last row at the bottom.
func (t *Terminal) appendScreen(dst []byte, g *grid, since uint64) []byte {
	how, started := hardBreak, false
	t.history.each(since, func(line []byte, next ending) {
		if started && how == hardBreak {
			dst = append(dst, "\r\n"...)
		}
		dst, how, started = append(dst, line...), next, true
	})
	if first := g.row(0); !how.flowsInto(first) {
		if started {
			dst = append(dst, "\r\n"...)
		}
		if first.continued && t.rows > 1 {
			// With no text to wrap from, wrap into the second row and delete the first.
			for i := 1; started && i < t.rows; i++ {
				dst = append(dst, '\n')
			}
			dst = appendf(dst, "\x1b[1;%H  \x1b[H\x1b[M", t.cols)
		}
	}
	for y := range t.rows - 1 {
		if dst, how = t.appendRow(dst, g.row(y), g.row(y+1)); how == hardBreak {
			dst = append(dst, "\r\n"...)
		}
	}
	dst, _ = t.appendRow(dst, g.row(t.rows-1), &row{})
	return dst
}

// appendSaved takes a viewer with no margins to the state of a saved cursor.
func appendSaved(dst []byte, c cursor) []byte {
	if c.origin {
		dst = append(dst, "\x1b[?6h"...)
	}
	dst = appendf(dst, "\x1b[%;%H", c.y+1, c.x+1)
	return c.charsets.appendTo(c.pen.appendSGR(dst))
}

// appendSettings appends the state that is no part of a screen or of the cursor.
func (t *Terminal) appendSettings(dst []byte) []byte {
	m := &t.modes
	dst = append(appendf(dst, "\x1b[% q", m.cursorShape), resetModifyOtherKeys...)
	if m.modifyOtherKeys != 0 {
		dst = appendf(dst, "\x1b[>4;%m", m.modifyOtherKeys)
	}
	dst = m.on.appendTo(dst, ^(synchronized | insertMode | preferenceModes&^m.chosen))
	for i := range mouseTrackings {
		dst = appendf(dst, "\x1b[?%l\x1b[?%l", mouseTrackings[i], mouseEncodings[i])
	}
	for _, encoding := range m.encodings {
		dst = appendf(dst, "\x1b[?%h", encoding)
	}
	if m.tracking != 0 {
		dst = appendf(dst, "\x1b[?%h", m.tracking)
	}
	for _, slot := range t.palette.slots() {
		dst = appendColor(dst, slot, t.palette.changed[slot], stringEnd)
	}
	return t.title.appendTo(dst)
}

// appendCursor ends a redraw with the margins, the cursor and the pen.
func (t *Terminal) appendCursor(dst []byte) []byte {
	if t.top != 0 || t.bottom != t.rows-1 {
		dst = appendf(dst, "\x1b[%;%r", t.top+1, t.bottom+1)
	}
	if t.origin {
		dst = append(dst, "\x1b[?6h"...)
	}
	// Only printing leaves a wrap pending, or a character for REP or a combining
	// mark to follow. For those, the character before the cursor is printed again.
	last, x := cell{}, t.x
	if t.afterText || t.x == t.cols {
		last, x = t.before()
	}
	dst = appendf(dst, "\x1b[%;%H", t.y-t.originRow()+1, x+1)
	var pen style
	if t.x == t.cols && !t.afterText {
		dst, pen = t.appendChar(t.appendPen(dst, pen, last.style), last.char), last.style
	}
	if t.modes.on&insertMode != 0 {
		if dst = append(dst, "\x1b[4h"...); t.afterText {
			dst = appendf(dst, "\x1b[%P", last.char.width())
		}
	}
	dst = append(t.charsets.appendTo(t.appendPen(dst, pen, t.pen)), "\x1b[?2026l"...)
	if t.afterText {
		dst = t.appendChar(dst, last.char)
	}
	return dst
}
