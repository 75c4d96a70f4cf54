package screen

import "slices"

// ending is how an encoded row leads to the next.
type ending uint8

const (
	hardBreak ending = iota // by CR LF
	softWrap                // it fills the width, so the next character wraps
	wideWrap                // it leaves a column, too little for the wide character that follows
)

// flowsInto reports whether printing r after a row that ends so wraps as it should.
func (e ending) flowsInto(r *row) bool {
	return r.continued && (e == softWrap || e == wideWrap && r.at(0).char&wide != 0)
}

// maxRowLinks bounds the bytes of links in one encoded row. Without it, a few
// long links on alternate cells would come to gigabytes.
const maxRowLinks = 2 * maxLink

// appendRow appends what prints r on a blank row, starting and ending with the
// default pen. below is the row after it. It moves the cursor only by printing,
// so a terminal of another width wraps the text in its own way.
func (t *Terminal) appendRow(dst []byte, r, below *row) ([]byte, ending) {
	if n := len(r.cells); n > 0 && !below.continued && r.cells[0].style == (style{}) {
		// Most rows are plain ASCII, and need nothing more.
		if dst = slices.Grow(dst, n); copyASCII(dst[len(dst):cap(dst)], r.cells) == n {
			return dst[:len(dst)+n], hardBreak
		}
	}
	n, how := t.printedLength(r, below)
	var pen style
	linkBytes := 0
	for cells := r.cells[:min(n, len(r.cells))]; len(cells) > 0; {
		want := cells[0].style
		if want.link != 0 && want.link != pen.link {
			if linkBytes += len(t.links.text(want.link)); linkBytes > maxRowLinks {
				want.link = 0
			}
		}
		if want != pen {
			dst, pen = t.appendPen(dst, pen, want), want
		}
		dst, cells = t.appendRun(dst, cells, cells[0].style)
	}
	if n > len(r.cells) {
		dst, pen = t.appendPen(dst, pen, style{}), style{}
		for range n - len(r.cells) {
			dst = append(dst, ' ')
		}
	}
	// A wrap that scrolls fills the new row with the background of its first character.
	if how == hardBreak && n < t.cols {
		if rest := r.at(n).style; rest.bg != 0 || r.continued && r.at(0).style.bg != 0 {
			dst, pen = append(t.appendPen(dst, pen, rest), "\x1b[K"...), rest
		}
	}
	if pen != (style{}) {
		dst = t.appendPen(dst, pen, style{})
	}
	return dst, how
}

// printedLength returns how many of a row's columns must be printed. The others
// are empty and alike.
func (t *Terminal) printedLength(r, below *row) (int, ending) {
	last := r.at(t.cols - 1)
	if below.continued {
		if next := below.at(0); next.char&wide != 0 && last == (cell{style: style{bg: next.style.bg}}) {
			return t.cols - 1, wideWrap
		}
		return t.cols, softWrap
	}
	n := len(r.cells)
	for n > 0 && r.cells[n-1].char == 0 && r.cells[n-1] == last {
		n--
	}
	if n == 0 && r.continued {
		n = 1 // only a character wraps
	}
	return n, hardBreak
}

// appendRun appends the text of the leading cells that have style run, and returns the others.
func (t *Terminal) appendRun(dst []byte, cells []cell, run style) ([]byte, []cell) {
	for len(cells) > 0 && cells[0].style == run {
		if c := cells[0].char; c-1 >= del {
			dst, cells = t.appendChar(dst, c), cells[1:]
			continue
		}
		dst = slices.Grow(dst, len(cells))
		n := copyASCII(dst[len(dst):cap(dst)], cells)
		dst, cells = dst[:len(dst)+n], cells[n:]
	}
	return dst, cells
}

// copyASCII copies the leading cells that are ASCII and share a style, and counts
// them. Every byte that scrolls passes here, and inlined the loop spills its registers.
//
//go:noinline
func copyASCII(dst []byte, cells []cell) int {
	dst = dst[:len(cells)]
	run := &cells[0].style
	for i := range cells {
		c := &cells[i]
		if c.char-1 >= del || c.style != *run {
			return i
		}
		dst[i] = byte(c.char)
	}
	return len(cells)
}

// appendPen appends what changes a viewer's pen.
func (t *Terminal) appendPen(dst []byte, from, to style) []byte {
	if from.link != to.link {
		dst, from.link = t.appendLink(dst, to.link), to.link
	}
	if from != to {
		dst = to.appendSGR(dst)
	}
	return dst
}
