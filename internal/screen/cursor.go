package screen

// column returns the cursor's column, which is the last while a wrap is pending.
func (t *Terminal) column() int { return min(t.x, t.cols-1) }

func (t *Terminal) originRow() int {
	if t.origin {
		return t.top
	}
	return 0
}

func (t *Terminal) inMargins() bool { return t.y >= t.top && t.y <= t.bottom }

// moveTo puts the cursor as near as it may go to a place on the screen.
func (t *Terminal) moveTo(x, y int) {
	t.x, t.y = clamp(x, 0, t.cols-1), clamp(y, 0, t.rows-1)
	if t.origin {
		t.y = clamp(y, t.top, t.bottom)
	}
}

// moveDown moves to column x and by n rows, and stops at a margin on the way.
func (t *Terminal) moveDown(x, n int) {
	y := t.y + n
	if t.y >= t.top {
		y = max(y, t.top)
	}
	if t.y <= t.bottom {
		y = min(y, t.bottom)
	}
	t.moveTo(x, y)
}

func (t *Terminal) lineFeed() {
	if t.modes.on&newlineMode != 0 {
		t.x = 0
	}
	if t.y != t.bottom && t.y < t.rows-1 {
		t.grid.row(t.y + 1).continued = false
	}
	t.index()
}

func (t *Terminal) index() {
	t.x = t.column()
	if t.y == t.bottom {
		t.scrollUp(1, false)
	} else if t.y < t.rows-1 {
		t.y++
	}
}

func (t *Terminal) reverseIndex() {
	t.x = t.column()
	if t.y == t.top {
		t.insertRows(t.top, 1)
	} else if t.y > 0 {
		t.y--
	}
}

func (t *Terminal) backspace() {
	r := t.grid.row(t.y)
	switch {
	case t.modes.on&reverseWrap == 0:
		t.x = max(t.column()-1, 0)
	case t.x > 0:
		t.x--
	case r.continued && t.y > t.top && t.y <= t.bottom:
		r.continued = false
		t.moveTo(t.cols-1, t.y-1)
	}
}

func (t *Terminal) saveCursor() {
	t.grid.saved = t.cursor
	t.grid.saved.x, t.grid.saved.pen.link = t.column(), 0
}

func (t *Terminal) restoreCursor() {
	link := t.pen.link
	t.cursor = t.grid.saved
	t.pen.link = link
	t.moveTo(t.x, t.y)
}

func (t *Terminal) setMargins(top, bottom int) {
	if top < bottom {
		t.top, t.bottom = top, bottom
		t.moveTo(0, 0)
	}
}

// tabStops has a bit for each column that a screen may have.
type tabStops [(MaxCols + 7) / 8]byte

func defaultTabs() (tabs tabStops) {
	for i := 1; i < len(tabs); i++ {
		tabs[i] = 1
	}
	return tabs
}

func (s *tabStops) has(x int) bool { return s[x/8]>>(x%8)&1 != 0 }

func (s *tabStops) set(x int, on bool) {
	s[x/8] &^= 1 << (x % 8)
	if on && x > 0 {
		s[x/8] |= 1 << (x % 8)
	}
}

// appendTo appends what sets the stops of the first cols columns. It moves the cursor.
func (s *tabStops) appendTo(dst []byte, cols int) []byte {
	dst = append(dst, "\x1b[3g"...)
	for x := range cols {
		if s.has(x) {
			dst = appendf(dst, "\x1b[%G\x1bH", x+1)
		}
	}
	if *s == defaultTabs() {
		// Where it is known, DECST8C also brings back the stops past the right edge.
		dst = append(dst, "\x1b[?5W"...)
	}
	return dst
}

func (t *Terminal) clearTabs(which int) {
	switch which {
	case 0:
		t.tabs.set(t.column(), false)
	case 3:
		t.tabs = tabStops{}
	}
}

// tab moves by n stops, to the left if n is negative.
func (t *Terminal) tab(n int) {
	for n > 0 && t.x < t.cols-1 {
		if t.x++; t.tabs.has(t.x) {
			n--
		}
	}
	for n < 0 && t.x > 0 {
		if t.x = t.column() - 1; t.tabs.has(t.x) {
			n++
		}
	}
}
