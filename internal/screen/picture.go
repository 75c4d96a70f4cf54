package screen

// Picture appends what shows the visible screen on a terminal of any size, in any
// earlier state. It paints in place and scrolls nothing. A smaller terminal gets the
// left of the rows around the cursor. Live output can follow only a Redraw.
func (t *Terminal) Picture(dst []byte, cols, rows int) []byte {
	dst = append(dst, "\x1b[?2026h"+plainPrinting...)
	top := max(0, t.y-rows+1)
	for y := range min(rows, t.rows-top) {
		dst = append(appendf(dst, "\x1b[%H", y+1), "\x1b[K"...)
		r := t.grid.row(top + y)
		cells := r.cells[:min(len(r.cells), cols)]
		if len(cells) > 0 && cells[len(cells)-1].char&wide != 0 {
			cells = cells[:len(cells)-1]
		}
		var pen style
		for len(cells) > 0 {
			run := cells[0].style
			unlinked := run
			unlinked.link = 0
			dst, pen = t.appendPen(dst, pen, unlinked), unlinked
			dst, cells = t.appendRun(dst, cells, run)
		}
		dst = t.appendPen(dst, pen, style{})
	}
	if rows > t.rows {
		dst = appendf(dst, "\x1b[%H\x1b[J", t.rows+1)
	}
	dst = t.appendSettings(t.grid.keyboard.appendTo(dst))
	return appendf(dst, "\x1b[%;%H\x1b[?2026l", t.y-top+1, min(t.x+1, cols))
}
