package screen

import (
	"fmt"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func TestSizesAreClamped(t *testing.T) {
	term := New(-1, 0)
	Equal(t, fmt.Sprint(term.Size()), "2 1")
	term.Resize(1<<20, 1<<20)
	Equal(t, fmt.Sprint(term.Size()), "1000 500")
}

func TestResize(t *testing.T) {
	for _, c := range []struct {
		name, before string
		cols, rows   int
		after, want  string // the scrollback, a bar, and the screen
	}{
		{"narrower", "abcdefgh\r\n$ ", 5, 4, "x", "|abcde\nfgh\n$ x\n"},
		{"wider", "abcdefghijkl\r\n$ ", 20, 4, "x", "|abcdefghijkl\n$ x\n"},
		{"shorter", "a\r\nb\r\nc", 10, 2, "x", "a\n|b\ncx\n"},
		{"shorter with text below the cursor", "a\r\nb\r\nc\x1b[H", 10, 2, "", "a\n|b\nc\n"},
		{"taller", "a\r\nb\r\nc\r\nd\r\ne", 10, 6, "\r\nx", "a\n|b\nc\nd\ne\nx\n"},
		{"a wide character at the edge", "ab日本語", 3, 4, "x", "|ab\n日\n本\n語x\n"},
		{"the gap before a wide character", "abcdefghi日", 20, 4, "x", "|abcdefghi日x\n"},
		{"a wrap becomes pending", "abcde", 5, 4, "x", "|abcde\nx\n"},
		{"a wrap stops pending", "abcdefghij", 20, 4, "x", "|abcdefghijx\n"},
		{"the cursor inside a line", "abcdefgh\x1b[7G", 4, 4, "x", "|abcd\nefxh\n"},
		{"blanks make no rows", "a\x1b[44m\x1b[K\r\nb", 3, 4, "", "|a\nb\n"},
		{"the alternate screen", "\x1b[?1049habcdefgh\r\nb\r\nabcd日", 5, 2, "", "|b\nabcd\n"},
		{"under the alternate screen", "abcdefgh\x1b[?1049h", 5, 4, "\x1b[?1049lx", "|abcde\nfghx\n"},
		{"margins", "\x1b[1;2r", 10, 3, "a\r\nb\r\nc", "|a\nb\nc\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			term := fed(10, 4, c.before)
			term.Resize(c.cols, c.rows)
			term.Feed([]byte(c.after))
			Equal(t, term.ScrollbackText()+"|"+term.Text(), c.want)
		})
	}
}

func TestResizeLosesNoText(t *testing.T) {
	ink := func(term *Terminal) string {
		return strings.Join(strings.Fields(term.ScrollbackText()+term.Text()), "")
	}
	for seed := range 300 {
		g := newGenerator(seed)
		for range 100 {
			g.term.Feed([]byte(g.anyPiece()))
		}
		g.term.Feed([]byte("\x18\x1b[?1049l"))
		want := ink(g.term)
		for range 4 {
			g.term.Resize(g.IntN(30), g.IntN(10))
			Equal(t, ink(g.term), want)
			Equal(t, ink(fed(g.term.cols, g.term.rows, string(g.term.Redraw(nil, 0)))), want)
		}
	}
}
