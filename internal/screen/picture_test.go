package screen

import (
	"testing"

	"lull/internal/testkit"
)

func TestPictureFitsAnyTerminal(t *testing.T) {
	session := New(8, 4)
	session.Feed([]byte("gone\r\n\x1b[31mone\r\n12345678\r\nabc漢字\r\nlast\x1b[?1000h"))
	for size, want := range map[[2]int]string{
		{8, 4}: "one\n12345678\nabc漢字\nlast\n", {20, 9}: "one\n12345678\nabc漢字\nlast\n", {4, 2}: "abc\nlast\n",
	} {
		viewer := New(size[0], size[1])
		viewer.Feed([]byte("\x1b[99;1Hjunk\x1b[H\x1b[4hjunk"))
		viewer.Feed(session.Picture(nil, size[0], size[1]))
		testkit.Equal(t, viewer.Text(), want)
		testkit.Equal(t, viewer.Scrolled(), 0)
		testkit.Equal(t, viewer.modes.tracking, 1000)
	}
}

func TestIncidentalInputIsNoKey(t *testing.T) {
	for input, want := range map[string]bool{
		"": true, "\x1b[I": true, "\x1b[O\x1b[<35;4;5M\x1b[97;1:3u": true,
		"a": false, "\x1b": false, "\x1b[": false, "\x1b[Ia": false, "\x1b[<0;4;5M": false, "\x1b[A": false, "\x1bI": false, "\x1b[\x1b[I": false,
	} {
		testkit.Equal(t, Incidental([]byte(input)), want)
	}
}
