package screen

import (
	"fmt"
	"testing"

	. "lull/internal/testkit"
)

func undo(output string) string {
	var m Modes
	for i := range len(output) {
		Must(m.Write([]byte{output[i]}))
	}
	return string(m.Undo())
}

func TestUndoIsEmptyIfNothingChanged(t *testing.T) {
	for _, output := range []string{
		"", "text\r\n\x1b[31mred\x1b[m\x1b[H\x1b[2J\x1b[6n",
		"\x1b[?1049h\x1b[>1u\x1b[?1000;1006h\x1b[?25l\x1b[?25h\x1b[?1000;1006l\x1b[<u\x1b[?1049l",
		"\x1b[?2004h\x1b[3g\x1bc",
		string(fed(80, 24, "$ ").Redraw(nil, 0)),
		string(recording("less")), string(recording("claude-fullscreen")),
	} {
		Equal(t, undo(output), "")
	}
}

func TestUndo(t *testing.T) {
	for _, c := range [][2]string{
		{"\x1b[?1049h", "\x1b[?1049l"},
		{"\x1b[?47h", "\x1b[?47l"},
		{"\x1b[1m\x1b[?1049h\x1b[m", "\x1b[?1049l\x1b[0m"},
		{"\x1b[>1u\x1b[?1049h\x1b[>1u\x1b[>3u", "\x1b[<2u\x1b[?1049l\x1b[<1u"},
		{"\x1b[?1049h\x1b[>1u\x1b[?1049l", "\x1b[?1049h\x1b[<1u\x1b[?1049l"},
		{"\x1b[=5u\x1b[>4;2m", "\x1b[=0;1u\x1b[>4m"},
		{"\x1b[?1000;1002;1015;1006h\x1b[?1006l", "\x1b[?1000l\x1b[?1002l\x1b[?1015l"},
		{"\x1b[?2031;2048h", "\x1b[?2031l\x1b[?2048l"},
		{"\x1b[?1;1004;2004;2026h\x1b=", "\x1b[?1l\x1b[?1004l\x1b[?2004l\x1b[?2026l\x1b>"},
		{"\x1b[?25l\x1b[6 q", "\x1b[?25h\x1b[0 q"},
		{"\x1b[2;9r", "\x1b7\x1b[r\x1b8"},
		{"\x1b]8;;http://a\a", closeLink},
		{"\x1b]4;1;red\a\x1b]11;blue\a\x1b]10;?\a", "\x1b]104;1\x1b\\\x1b]111\x1b\\"},
		{"\x1b[22;0t", "\x1b[23;0t"},
	} {
		Equal(t, undo(c[0]), c[1])
	}
}

func TestUndoRestoresAnyTerminal(t *testing.T) {
	settings := func(term *Terminal) string {
		return fmt.Sprint(term.grid == &term.main, term.pen, term.charsets, term.origin, term.top, term.bottom, term.tabs,
			term.modes.on, term.modes.tracking, term.modes.encodings, term.modes.cursorShape, term.modes.modifyOtherKeys,
			term.main.keyboard, term.alternate.keyboard, term.palette.value(1), term.palette.value(backgroundSlot))
	}
	for seed := range 3000 {
		g := newGenerator(seed)
		var guard Guard
		var output []byte
		for range g.IntN(60) {
			output = guard.Filter(output, []byte(g.anyPiece()))
		}
		term := fed(20, 8, string(output))
		onMain, x, y := term.grid == &term.main, term.column(), term.y
		term.Feed([]byte(undo(string(output))))
		if got, want := settings(term), settings(New(20, 8)); got != want {
			t.Fatalf("after %q and %q:\n got %s\nwant %s", output, undo(string(output)), got, want)
		}
		if onMain && (term.column() != x || term.y != y) {
			t.Fatalf("after %q, %q moved the cursor", output, undo(string(output)))
		}
	}
}
