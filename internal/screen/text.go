package screen

import "bytes"

// Text returns the visible screen as plain text. Each row ends in a newline.
// Blanks at the end of a row and empty rows at the end are left out.
func (t *Terminal) Text() string {
	var text []byte
	for y := range t.rows {
		text = endRow(t.appendCells(text, y, len(t.grid.row(y).cells)))
	}
	return trimEmptyRows(text)
}

// ScrollbackText returns the kept lines above the main screen, in the form of Text.
func (t *Terminal) ScrollbackText() string {
	var text []byte
	var r parser
	t.history.each(0, func(line []byte, _ ending) { text = endRow(r.appendText(text, line)) })
	return trimEmptyRows(text)
}

// Cursor describes where the cursor is.
type Cursor struct {
	// Row counts from the first that there ever was, so it stays with its text as that scrolls.
	Row uint64
	// InRow is the text to its left. InLine adds the rows of the screen that wrap into that.
	InRow, InLine string
	Alternate     bool
}

// Cursor returns where the cursor is.
func (t *Terminal) Cursor() Cursor {
	first := t.y
	for first > 0 && t.grid.row(first).continued {
		first--
	}
	var above []byte
	for y := first; y < t.y; y++ {
		above = t.appendCells(above, y, t.cols)
	}
	left := string(t.appendCells(nil, t.y, t.x))
	return Cursor{Row: t.history.total + uint64(t.y), InRow: left, InLine: string(above) + left, Alternate: t.grid == &t.alternate}
}

// TextFrom returns the text from a Cursor's row to the end of the screen, in the form of Text but
// with wrapped rows joined. whole is false if the scrollback no longer goes back so far.
func (t *Terminal) TextFrom(row uint64) (text string, whole bool) {
	var all []byte
	var r parser
	t.history.each(row, func(line []byte, how ending) {
		if all = r.appendText(all, line); how == hardBreak {
			all = endRow(all)
		}
	})
	for y := int(min(max(row, t.history.total)-t.history.total, uint64(t.rows))); y < t.rows; y++ {
		if y+1 < t.rows && t.grid.row(y+1).continued {
			n, _ := t.printedLength(t.grid.row(y), t.grid.row(y+1))
			all = t.appendCells(all, y, n)
		} else {
			all = endRow(t.appendCells(all, y, len(t.grid.row(y).cells)))
		}
	}
	return trimEmptyRows(all), row >= t.history.total-uint64(t.history.count)
}

// appendCells appends the text of the first n cells of row y.
func (t *Terminal) appendCells(text []byte, y, n int) []byte {
	r := t.grid.row(y)
	for x := range n {
		text = t.appendChar(text, r.at(x).char)
	}
	return text
}

// appendText appends the characters of an encoded row.
func (r *parser) appendText(text, line []byte) []byte {
	for len(line) > 0 {
		kind, n := r.next(line)
		if line = line[n:]; kind == asciiToken || kind == textToken {
			text = append(text, r.raw...)
		}
	}
	return text
}

func endRow(text []byte) []byte { return append(bytes.TrimRight(text, " "), '\n') }

func trimEmptyRows(text []byte) string {
	if text = bytes.TrimRight(text, "\n"); len(text) == 0 {
		return ""
	}
	return string(text) + "\n"
}
