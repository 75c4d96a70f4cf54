package screen

type charset uint8

const (
	asciiSet charset = iota
	lineDrawingSet
	britishSet
)

// charsetFinals holds the byte that designates each charset.
const charsetFinals = "B0A"

// lineDrawing holds what DEC's special graphics show for ` to ~.
var lineDrawing = [...]rune{
	'◆', '▒', '␉', '␌', '␍', '␊', '°', '±', '␤', '␋', '┘', '┐', '┌', '└', '┼', '⎺',
	'⎻', '─', '⎼', '⎽', '├', '┤', '┴', '┬', '│', '≤', '≥', 'π', '≠', '£', '·',
}

// translate returns what a printable ASCII character shows as.
func (s charset) translate(c rune) rune {
	switch {
	case s == lineDrawingSet && c >= '`':
		return lineDrawing[c-'`']
	case s == britishSet && c == '#':
		return '£'
	}
	return c
}

type charsets struct {
	slots [4]charset // G0 to G3
	shift uint8      // the slot in use
}

func (c *charsets) active() charset { return c.slots[c.shift&3] }

// designate carries out ESC ( and its like, and reports whether id is one of them.
func (c *charsets) designate(id sequenceID) bool {
	slot := int(id.intermediate() - '(')
	for set := range len(charsetFinals) {
		if slot < len(c.slots) && id.final() == charsetFinals[set] {
			c.slots[slot] = charset(set)
			return true
		}
	}
	return false
}

func (c charsets) appendTo(dst []byte) []byte {
	for slot, set := range c.slots {
		dst = append(dst, esc, '('+byte(slot), charsetFinals[set])
	}
	return append(dst, [...]string{"\x0f", "\x0e", "\x1bn", "\x1bo"}[c.shift]...)
}
