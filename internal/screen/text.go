package screen

import "bytes"

// Text returns the visible screen as plain text. Each row ends in a newline.
// Blanks at the end of a row and empty rows at the end are left out.
func (t *Terminal) Text() string {
	var text []byte
	for y := range t.rows {
		for _, c := range t.grid.row(y).cells {
			text = t.appendChar(text, c.char)
		}
		text = endRow(text)
	}
	return trimEmptyRows(text)
}

// ScrollbackText returns the kept lines above the main screen, in the form of Text.
func (t *Terminal) ScrollbackText() string {
	var text []byte
	var r parser
	t.history.each(0, func(line []byte, _ ending) {
		for len(line) > 0 {
			kind, n := r.next(line)
			if line = line[n:]; kind == asciiToken || kind == textToken {
				text = append(text, r.raw...)
			}
		}
		text = endRow(text)
	})
	return trimEmptyRows(text)
}

func endRow(text []byte) []byte { return append(bytes.TrimRight(text, " "), '\n') }

func trimEmptyRows(text []byte) string {
	if text = bytes.TrimRight(text, "\n"); len(text) == 0 {
		return ""
	}
	return string(text) + "\n"
}
