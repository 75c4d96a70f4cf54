package screen

// color is 0 for the default, or one of the kinds below and a value. The kinds
// stay apart because a terminal may draw bold in a basic colour brighter.
type color uint32

const (
	basicColor   color = 1 << 24 // 0 to 15
	indexedColor color = 2 << 24 // 0 to 255
	trueColor    color = 3 << 24 // 0xRRGGBB
	colorKind    color = 3 << 24
)

type attributes uint16

const (
	bold attributes = 1 << iota
	dim
	italic
	blink
	inverse
	hidden
	strike
	overline

	underlineShift            = 8
	underline      attributes = 7 << underlineShift // the n of SGR 4:n
)

// attributeCodes holds the SGR code of each attribute, from bold to overline.
var attributeCodes = [...]int{1, 2, 3, 5, 7, 8, 9, 53}

// style has four fields, the most that the compiler keeps in registers.
type style struct {
	fg, bg, underlineColor color
	marks
}

type marks struct {
	attrs attributes
	link  uint16 // in Terminal.links, or 0
}

// applySGR changes the style as CSI m does.
func (st *style) applySGR(s *sequence) {
	for i := 0; i < s.count; i++ {
		switch code := s.params[i]; code {
		case 0:
			*st = style{marks: marks{link: st.link}}
		case 1, 2, 3:
			st.attrs |= bold << (code - 1)
		case 4:
			if s.afterColon(i+1) && s.params[i+1] <= 5 {
				st.setUnderline(s.params[i+1])
			} else {
				st.setUnderline(1)
			}
		case 5:
			st.attrs |= blink
		case 7, 8, 9:
			st.attrs |= inverse << (code - 7)
		case 21:
			st.setUnderline(2)
		case 22:
			st.attrs &^= bold | dim
		case 23:
			st.attrs &^= italic
		case 24:
			st.setUnderline(0)
		case 25:
			st.attrs &^= blink
		case 27, 28, 29:
			st.attrs &^= inverse << (code - 27)
		case 30, 31, 32, 33, 34, 35, 36, 37:
			st.fg = basicColor | color(code-30)
		case 38:
			i = st.fg.parse(s, i)
		case 39:
			st.fg = 0
		case 40, 41, 42, 43, 44, 45, 46, 47:
			st.bg = basicColor | color(code-40)
		case 48:
			i = st.bg.parse(s, i)
		case 49:
			st.bg = 0
		case 53:
			st.attrs |= overline
		case 55:
			st.attrs &^= overline
		case 58:
			i = st.underlineColor.parse(s, i)
		case 59:
			st.underlineColor = 0
		case 90, 91, 92, 93, 94, 95, 96, 97:
			st.fg = basicColor | color(code-90+8)
		case 100, 101, 102, 103, 104, 105, 106, 107:
			st.bg = basicColor | color(code-100+8)
		}
		for s.afterColon(i + 1) {
			i++
		}
	}
}

func (st *style) setUnderline(shape int) {
	st.attrs = st.attrs&^underline | attributes(shape)<<underlineShift
}

// parse reads the colour that follows parameter i, and returns the index of its
// last parameter.
func (c *color) parse(s *sequence, i int) int {
	part := func(n int) color { return color(s.param(i+n, 0) & 0xff) }
	switch s.param(i+1, 0) {
	case 5:
		*c = indexedColor | part(2)
		return i + 2
	case 2:
		if s.afterColon(i + 5) {
			i++ // a colour space
		}
		*c = trueColor | part(2)<<16 | part(3)<<8 | part(4)
		return i + 4
	}
	return i + 1
}

// appendSGR appends what sets a pen in any state to the style, but for its link.
func (st style) appendSGR(dst []byte) []byte {
	dst = append(dst, esc, '[', '0')
	for i := 0; st.attrs&^underline>>i != 0; i++ {
		if st.attrs>>i&1 != 0 {
			dst = appendInt(append(dst, ';'), attributeCodes[i])
		}
	}
	if shape := int(st.attrs >> underlineShift); shape == 1 {
		dst = append(dst, ";4"...)
	} else if shape > 1 {
		dst = appendf(dst, ";4:%", shape)
	}
	if st.fg != 0 {
		dst = st.fg.appendParams(dst, 30)
	}
	if st.bg != 0 {
		dst = st.bg.appendParams(dst, 40)
	}
	// With colons, a terminal that has no underline colours skips the whole parameter.
	switch c := st.underlineColor; c & colorKind {
	case indexedColor:
		dst = appendf(dst, ";58:5:%", c.byteAt(0))
	case trueColor:
		dst = appendf(dst, ";58:2::%:%:%", c.byteAt(2), c.byteAt(1), c.byteAt(0))
	}
	return append(dst, 'm')
}

func (c color) byteAt(i int) int { return int(c >> (8 * i) & 0xff) }

// appendParams appends a colour's SGR parameters; black is the code of basic colour 0.
func (c color) appendParams(dst []byte, black int) []byte {
	dst = append(dst, ';')
	switch n := c.byteAt(0); {
	case c&colorKind == trueColor:
		return appendf(dst, "%;2;%;%;%", black+8, c.byteAt(2), c.byteAt(1), n)
	case c&colorKind == indexedColor:
		return appendf(dst, "%;5;%", black+8, n)
	case n >= 8:
		return appendInt(dst, black+60+n-8)
	default:
		return appendInt(dst, black+n)
	}
}
