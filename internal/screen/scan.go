package screen

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

const firstAfterC1 = 0xa0

// asciiLen returns how many bytes at the start of p are printable ASCII.
func asciiLen(p []byte) int {
	const ones = 0x0101010101010101
	n := 0
	for ; n+8 <= len(p); n += 8 {
		// A byte under ' ' borrows into its top bit, and DEL carries into it.
		// Either disturbs only the bytes after it.
		w := binary.LittleEndian.Uint64(p[n:])
		if odd := (w | (w - ' '*ones) | (w + ones)) & (0x80 * ones); odd != 0 {
			return n + bits.TrailingZeros64(odd)/8
		}
	}
	for n < len(p) && p[n] >= ' ' && p[n] < del {
		n++
	}
	return n
}

// textLen returns how many bytes at the start of p are whole printable characters.
func textLen(p []byte) int {
	n := 0
	for n < len(p) {
		switch b := p[n]; {
		case b < ' ' || b == del:
			return n
		case b < del:
			n++
		case b > 0xc2 && b < 0xe0 && n+1 < len(p) && p[n+1]&0xc0 == 0x80:
			n += 2
		case b > 0xe0 && b < 0xed && n+2 < len(p) && p[n+1]&0xc0 == 0x80 && p[n+2]&0xc0 == 0x80:
			n += 3
		default:
			c, size := utf8.DecodeRune(p[n:])
			if size == 1 || c < firstAfterC1 {
				return n
			}
			n += size
		}
	}
	return n
}

// plainLen is textLen with CR, LF and tab counted as text.
func plainLen(p []byte) int {
	n := 0
	for n < len(p) {
		size := 0
		switch b := p[n]; {
		case b == '\n' || b == '\r' || b == '\t':
			size = 1
		case b > del:
			size = textLen(p[n:])
		case b >= ' ':
			size = asciiLen(p[n:])
		}
		if size == 0 {
			break
		}
		n += size
	}
	return n
}

func hasPrefix(p []byte, prefix string) bool {
	return len(p) >= len(prefix) && string(p[:len(prefix)]) == prefix
}

// decimal returns the value of up to seven digits, or -1 for anything else.
func decimal(p []byte) int {
	if len(p) == 0 || len(p) > 7 {
		return -1
	}
	n := 0
	for _, b := range p {
		if b < '0' || b > '9' {
			return -1
		}
		n = n*10 + int(b-'0')
	}
	return n
}
