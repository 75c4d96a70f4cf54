package screen

// char is what a cell shows: nothing (0), a rune, or an entry of
// Terminal.clusters, with the flags below.
type char uint32

const (
	cluster  char = 1 << 21
	wide     char = 1 << 22 // the next cell is a wideTail
	wideTail char = 1 << 23
	charMask      = cluster - 1
)

func (c char) width() int {
	if c&wide != 0 {
		return 2
	}
	return 1
}

// cell is one column of a row. An empty one has no style but a background.
type cell struct {
	style style
	char  char
}

type row struct {
	cells     []cell // those past the end are empty and have no background
	continued bool   // text wrapped into this row from the one above
}

func (r *row) at(x int) cell {
	if x >= len(r.cells) {
		return cell{}
	}
	return r.cells[x]
}

// span returns the cells from x up to end, for the caller to overwrite every one.
// A wide character that this cuts in two gives way to blank.
func (r *row) span(x, end, cols int, blank cell) []cell {
	n := len(r.cells)
	if x < n {
		r.split(x, blank)
		r.split(end, blank)
	}
	if end > n {
		if end > cap(r.cells) {
			r.cells = append(make([]cell, 0, cols), r.cells...)
		}
		r.cells = r.cells[:end]
		if x > n {
			clear(r.cells[n:x])
		}
	}
	return r.cells[x:end]
}

// split blanks a wide character that lies on both sides of the left edge of column x.
func (r *row) split(x int, blank cell) {
	if x < len(r.cells) && r.cells[x].char == wideTail {
		r.cells[x-1], r.cells[x] = blank, blank
	}
}

func (r *row) erase(x, end, cols int, blank cell) {
	if end >= len(r.cells) && blank.style.bg == 0 {
		r.split(x, blank)
		r.cells = r.cells[:min(x, len(r.cells))]
	} else if x < end {
		fill(r.span(x, end, cols, blank), blank)
	}
}

func (r *row) reset(cols int, blank cell) {
	r.cells, r.continued = r.cells[:0], false
	if blank.style.bg != 0 {
		r.erase(0, cols, cols, blank)
	}
}

// insert moves the cells from x on to the right by n.
func (r *row) insert(x, n, cols int, blank cell) {
	n = min(n, cols-x)
	r.split(x, blank)
	r.split(cols-n, blank)
	if have := len(r.cells); x < have {
		r.span(have, min(have+n, cols), cols, blank)
		copy(r.cells[x+n:], r.cells[x:])
		fill(r.cells[x:x+n], blank)
	} else {
		r.erase(x, x+n, cols, blank)
	}
}

// remove takes out n cells at x, and moves the rest to the left.
func (r *row) remove(x, n, cols int, blank cell) {
	n = min(n, cols-x)
	r.split(x, blank)
	r.split(x+n, blank)
	if have := len(r.cells); x < have {
		r.cells = append(r.cells[:x], r.cells[min(x+n, have):]...)
	}
	r.erase(cols-n, cols, cols, blank)
}

func fill(cells []cell, c cell) {
	for i := range cells {
		cells[i] = c
	}
}

// grid is the main or the alternate screen.
type grid struct {
	ring  []row
	first int // where row 0 is in ring

	saved    cursor
	keyboard keyboardStack
}

func (g *grid) row(y int) *row {
	if y += g.first; y >= len(g.ring) {
		y -= len(g.ring)
	}
	return &g.ring[y]
}

// shiftUp moves the rows from top to bottom up by n, which is at most their
// number. The n rows at the bottom are left for the caller to reset.
func (g *grid) shiftUp(top, bottom, n int) {
	if bottom-top+1 == len(g.ring) {
		if g.first += n; g.first >= len(g.ring) {
			g.first -= len(g.ring)
		}
		return
	}
	for y := top; y+n <= bottom; y++ {
		g.swap(y, y+n)
	}
}

// shiftDown is the reverse of shiftUp.
func (g *grid) shiftDown(top, bottom, n int) {
	for y := bottom; y-n >= top; y-- {
		g.swap(y, y-n)
	}
}

func (g *grid) swap(y1, y2 int) {
	a, b := g.row(y1), g.row(y2)
	*a, *b = *b, *a
}
