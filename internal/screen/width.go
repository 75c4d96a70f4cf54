package screen

import (
	"unicode"

	"golang.org/x/text/width"
)

// runeWidth returns the columns that a printable character takes, as wcwidth
// does: each code point counts alone, and ambiguous ones are narrow.
func runeWidth(c rune) int {
	switch {
	case c < 0x300:
		return 1
	case c >= 0x1160 && c <= 0x11ff, c >= 0xd7b0 && c <= 0xd7ff: // Hangul vowels and finals
		return 0
	case unicode.In(c, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	}
	if kind := width.LookupRune(c).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// widthCache holds recent results of runeWidth, each as rune<<2 | width.
type widthCache [1024]rune

func (w *widthCache) of(c rune) int {
	if c >= 0x4e00 && c <= 0x9fff || c >= 0xac00 && c <= 0xd7a3 { // too many to cache
		return 2
	}
	entry := &w[c&rune(len(w)-1)]
	if *entry>>2 != c {
		*entry = c<<2 | rune(runeWidth(c))
	}
	return int(*entry & 3)
}
