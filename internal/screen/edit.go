package screen

// scrollUp scrolls the rows between the margins by n. Those that leave the top of
// the main screen go into the scrollback. wrapping is whether text is about to
// wrap into the new row.
func (t *Terminal) scrollUp(n int, wrapping bool) {
	if t.top == 0 && t.grid == &t.main {
		for y := range min(n, t.bottom+1) {
			if y < t.bottom {
				t.keep(t.main.row(y), t.main.row(y+1))
			} else {
				t.keep(t.main.row(y), &row{continued: wrapping})
			}
		}
	}
	t.removeRows(t.top, n)
}

// removeRows takes out n rows at y, and adds as many at the bottom margin.
func (t *Terminal) removeRows(y, n int) {
	n = min(n, t.bottom+1-y)
	t.grid.shiftUp(y, t.bottom, n)
	t.eraseRows(t.bottom+1-n, t.bottom+1)
}

// insertRows adds n rows at y, and takes out as many at the bottom margin.
func (t *Terminal) insertRows(y, n int) {
	n = min(n, t.bottom+1-y)
	t.grid.shiftDown(y, t.bottom, n)
	t.eraseRows(y, y+n)
}

func (t *Terminal) eraseRows(y, end int) {
	for ; y < end; y++ {
		t.grid.row(y).reset(t.cols, t.blank())
	}
}

func (t *Terminal) editLines(edit func(y, n int), n int) {
	t.x = t.column()
	if t.inMargins() {
		edit(t.y, n)
		t.x = 0
	}
}

func (t *Terminal) editColumns(edit func(r *row, x, n, cols int, blank cell), x, n int) {
	for y := t.top; y <= t.bottom && t.inMargins(); y++ {
		r := t.grid.row(y)
		edit(r, x, n, t.cols, t.blank())
		r.continued = false
	}
}

// eraseInLine is EL. While a wrap is pending, the last column counts as before the cursor.
func (t *Terminal) eraseInLine(part int) {
	switch r := t.grid.row(t.y); {
	case part == 2 || part == 0 && t.x == 0:
		r.reset(t.cols, t.blank())
	case part == 0:
		r.erase(t.x, t.cols, t.cols, t.blank())
	case part == 1:
		r.erase(0, t.column()+1, t.cols, t.blank())
	}
}

func (t *Terminal) eraseInDisplay(part int) {
	switch part {
	case 0:
		t.eraseInLine(0)
		t.eraseRows(t.y+1, t.rows)
	case 1:
		t.eraseRows(0, t.y)
		t.eraseInLine(1)
		t.grid.row(t.y).continued = false
		if t.x >= t.cols-1 && t.y < t.rows-1 {
			t.grid.row(t.y + 1).continued = false
		}
	case 2:
		t.eraseRows(0, t.rows)
	case 3:
		if t.grid == &t.main {
			t.history.clear()
		}
	}
}

// alignmentPattern is DECALN.
func (t *Terminal) alignmentPattern() {
	for y := range t.rows {
		r := t.grid.row(y)
		r.reset(t.cols, cell{})
		fill(r.span(0, t.cols, t.cols, cell{}), cell{char: 'E'})
	}
	t.moveTo(0, 0)
}

// showAlternate switches screens. The alternate one is always entered blank.
func (t *Terminal) showAlternate(on bool) {
	if !on {
		t.grid = &t.main
	} else if t.grid != &t.alternate {
		t.grid = &t.alternate
		t.eraseRows(0, t.rows)
	}
}
