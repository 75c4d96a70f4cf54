package screen

import "slices"

// Resize changes the size of the screen, and resets the margins. The main screen
// is reflowed, and rows that no longer fit go into the scrollback, from which
// none come back. The alternate screen is cropped.
//
// Terminals differ in all of this, so a viewer is sure to match only after a Redraw.
func (t *Terminal) Resize(cols, rows int) {
	if cols, rows = clampSize(cols, rows); cols == t.cols && rows == t.rows {
		return
	}
	// While the alternate screen shows, the saved cursor is the main screen's.
	cursors := []*cursor{&t.main.saved}
	if t.grid == &t.main {
		cursors = append(cursors, &t.cursor)
	}
	lines := t.main.used(cursors[len(cursors)-1].y)
	if cols != t.cols {
		lines = reflow(lines, t.cols, cols, cursors)
	}
	t.cropAlternate(cols, rows)
	t.cols, t.rows, t.top, t.bottom, t.afterText = cols, rows, 0, rows-1, false

	extra := max(len(lines)-rows, 0)
	for y := range extra {
		t.keep(&lines[y], &lines[y+1])
	}
	t.main.ring, t.main.first = make([]row, rows), 0
	copy(t.main.ring, lines[extra:])
	for _, c := range cursors {
		c.y = clamp(c.y-extra, 0, rows-1)
	}
	t.main.saved.x = min(t.main.saved.x, cols-1)
}

// used returns the rows down to the last that has text or the cursor.
func (g *grid) used(cursorRow int) []row {
	lines := slices.Concat(g.ring[g.first:], g.ring[:g.first])
	for len(lines) > cursorRow+1 && inkedLength(lines[len(lines)-1].cells) == 0 {
		lines = lines[:len(lines)-1]
	}
	return lines
}

// inkedLength returns the length of cells without the blanks at their end.
func inkedLength(cells []cell) int {
	n := len(cells)
	for n > 0 && (cells[n-1].char == 0 || cells[n-1].char == ' ') {
		n--
	}
	return n
}

// reflow wraps rows of one width to another. Cursors stay with their characters.
// A line that began in the scrollback starts afresh, as that part keeps its width.
func reflow(old []row, from, to int, cursors []*cursor) []row {
	var rows []row
	var line []cell
	offsets := slices.Repeat([]int{-1}, len(cursors)) // in line, of the cursors that are on it
	moved := make([]bool, len(cursors))
	for y, r := range old {
		start := len(line)
		for i, c := range cursors {
			if c.y == y && !moved[i] {
				offsets[i], moved[i] = start+c.x, true
			}
		}
		line = append(line, r.cells...)
		if y+1 < len(old) && old[y+1].continued {
			line = append(line, make([]cell, start+from-len(line))...)
			if line[len(line)-1].char == 0 && old[y+1].at(0).char&wide != 0 {
				line = line[:len(line)-1]
			}
			continue
		}
		rows, line = appendWrapped(rows, line, to, cursors, offsets), line[:0]
	}
	return rows
}

// appendWrapped cuts one line into rows. It places each cursor that has an offset
// in the line, and sets that offset to -1.
func appendWrapped(rows []row, line []cell, cols int, cursors []*cursor, offsets []int) []row {
	// Blanks at the end get no rows of their own, except to reach the cursor in use.
	length := max(inkedLength(line), offsets[len(offsets)-1])
	for start, last := 0, false; !last; {
		end := start + cols
		if end < len(line) && line[end].char == wideTail {
			end--
		}
		last = end >= length
		for i, offset := range offsets {
			if offset >= 0 && (offset < end || last) {
				cursors[i].x, cursors[i].y, offsets[i] = min(offset-start, cols), len(rows), -1
			}
		}
		cells := line[min(start, len(line)):min(end, len(line))]
		rows = append(rows, row{cells: slices.Clone(cells), continued: start > 0})
		start = end
	}
	return rows
}

// cropAlternate cuts the alternate screen to a size, and keeps its cursor in view.
func (t *Terminal) cropAlternate(cols, rows int) {
	g, ring := &t.alternate, make([]row, rows)
	if t.grid == g {
		skipped := max(t.y+1-rows, 0)
		for y := range min(rows, t.rows-skipped) {
			r := g.row(y + skipped)
			r.erase(cols, MaxCols, MaxCols, cell{})
			ring[y] = row{cells: slices.Clone(r.cells), continued: r.continued && cols == t.cols}
		}
		t.x, t.y = min(t.x, cols-1), t.y-skipped
	}
	g.ring, g.first = ring, 0
	g.saved.x, g.saved.y = min(g.saved.x, cols-1), min(g.saved.y, rows-1)
}
