package screen

import "unicode/utf8"

// blank is what erasing leaves.
func (t *Terminal) blank() cell { return cell{style: style{bg: t.pen.bg}} }

func (t *Terminal) printASCII(p []byte) {
	if t.modes.on&(insertMode|autowrap) != autowrap || t.charsets.active() != asciiSet {
		t.printText(p)
		return
	}
	for len(p) > 0 {
		if t.x == t.cols {
			t.wrap()
		}
		n := min(len(p), t.cols-t.x)
		cells, pen := t.grid.row(t.y).span(t.x, t.x+n, t.cols, t.blank()), t.pen
		for i, b := range p[:len(cells)] {
			cells[i].style, cells[i].char = pen, char(b)
		}
		t.x, p = t.x+n, p[n:]
	}
	t.afterText = true
}

func (t *Terminal) printText(p []byte) {
	set := t.charsets.active()
	for len(p) > 0 {
		c, size := utf8.DecodeRune(p)
		p = p[size:]
		if size == 1 {
			t.put(char(set.translate(c)))
			continue
		}
		switch t.widths.of(c) {
		case 0:
			t.combine(c)
		case 1:
			t.put(char(c))
		default:
			t.put(char(c) | wide)
		}
	}
}

func (t *Terminal) put(c char) {
	width, r := c.width(), t.grid.row(t.y)
	if t.x+width > t.cols {
		if t.modes.on&autowrap != 0 {
			r.erase(t.x, t.cols, t.cols, t.blank())
			t.wrap()
			r = t.grid.row(t.y)
		} else if t.x = t.cols - 1; width == 2 {
			t.afterText = false
			return
		}
	}
	if t.modes.on&insertMode != 0 {
		r.insert(t.x, width, t.cols, t.blank())
	}
	if end := t.x + width; t.x == len(r.cells) && end <= cap(r.cells) {
		r.cells = r.cells[:end]
	} else {
		r.span(t.x, end, t.cols, t.blank())
	}
	if r.cells[t.x] = (cell{t.pen, c}); width == 2 {
		r.cells[t.x+1] = cell{t.pen, wideTail}
	}
	t.x += width
	t.afterText = true
}

func (t *Terminal) wrap() {
	t.x = 0
	if t.y == t.bottom {
		t.scrollUp(1, true)
	} else if t.y < t.rows-1 {
		t.y++
	}
	t.grid.row(t.y).continued = true
}

// before returns the character that ends at the cursor, which is past column 0,
// and its column.
func (t *Terminal) before() (cell, int) {
	r, x := t.grid.row(t.y), t.x-1
	if r.at(x).char == wideTail {
		x--
	}
	return r.at(x), x
}

// combine adds a mark of no width to the character before the cursor.
func (t *Terminal) combine(mark rune) {
	if t.x == 0 {
		return
	}
	base, x := t.before()
	t.scratch = utf8.AppendRune(t.appendChar(t.scratch[:0], base.char), mark)
	if len(t.scratch) > maxClusterSize {
		return
	}
	number := t.clusters.intern(t.scratch, maxClusters, t.markClusters)
	if number == 0 {
		return
	}
	r := t.grid.row(t.y)
	if x >= len(r.cells) {
		r.span(x, x+1, t.cols, cell{})
	}
	r.cells[x] = cell{base.style, base.char&wide | cluster | char(number)}
}

// repeat is REP. The count is held to MaxCols, for viewers too, to bound its cost.
func (t *Terminal) repeat(count int) bool {
	if !t.afterText {
		return false
	}
	last, _ := t.before()
	for range min(count, MaxCols) {
		t.put(last.char)
	}
	t.forward = appendf(t.forward, "\x1b[%b", min(count, MaxCols))
	return false
}

// appendChar appends the text of c, which is a space for an empty cell.
func (t *Terminal) appendChar(dst []byte, c char) []byte {
	switch {
	case c == 0:
		return append(dst, ' ')
	case c == wideTail:
		return dst
	case c&cluster != 0:
		return append(dst, t.clusters.text(uint16(c&charMask))...)
	}
	return utf8.AppendRune(dst, rune(c&charMask))
}
