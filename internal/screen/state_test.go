package screen

import (
	"fmt"
	"strings"
	"testing"
)

// describe returns the state that xterm.js has too, as testdata/xterm.js prints it.
// An empty cell counts as a space, and only an underline has an underline colour.
func describe(t *Terminal) []string {
	var tabs []int
	for x := range t.cols {
		if t.tabs.has(x) {
			tabs = append(tabs, x)
		}
	}
	var modes []bool
	for _, mode := range []modeSet{cursorKeys, keypad, bracketedPaste, insertMode, reverseWrap, focusEvents, autowrap, cursorVisible, newlineMode} {
		modes = append(modes, t.modes.on&mode != 0)
	}
	lines := []string{
		fmt.Sprintf("cursor %d %d shape %d origin %t", t.x, t.y, t.modes.cursorShape, t.origin),
		"pen " + describeStyle(t, t.pen),
		fmt.Sprintf("margins %d %d", t.top, t.bottom),
		fmt.Sprint("tabs ", tabs),
		fmt.Sprint("modes ", modes),
		fmt.Sprintf("mouse %d %d", t.modes.tracking, t.modes.encoding()),
		"title " + t.title.text,
	}
	lines = append(lines, describeGrid(t, &t.main)...)
	if t.grid == &t.alternate {
		lines = append(append(lines, "alternate"), describeGrid(t, &t.alternate)...)
	}
	return lines
}

// describeAll adds the rest of what Redraw carries, but for the scrollback.
func describeAll(t *Terminal) []string {
	lines := describe(t)
	if t.rows == 1 { // there is no second row to wrap into
		for i, line := range lines {
			lines[i] = strings.TrimLeft(line, "+|")
		}
	}
	for _, slot := range t.palette.slots() {
		if spec := t.palette.changed[slot]; spec != "" {
			lines = append(lines, fmt.Sprint("colour ", slot, spec))
		}
	}
	return append(lines,
		fmt.Sprint("cursor ", t.charsets, t.pen.underlineColor),
		fmt.Sprint("saved ", t.main.saved, t.alternate.saved),
		fmt.Sprint("keyboard ", t.main.keyboard, t.alternate.keyboard, t.modes.modifyOtherKeys),
		fmt.Sprint("modes ", t.modes.on&^synchronized, t.modes.encodings),
	)
}

func describeStyle(t *Terminal, s style) string {
	link := ""
	if s.link != 0 {
		_, link, _ = strings.Cut(t.links.text(s.link), ";")
	}
	if s.attrs&underline == 0 {
		s.underlineColor = 0
	}
	return fmt.Sprintf("%x %x %x %x %s", s.fg, s.bg, s.underlineColor, s.attrs, link)
}

func describeGrid(t *Terminal, g *grid) (lines []string) {
	for y := range t.rows {
		r, text := g.row(y), []byte("|")
		if r.continued {
			text[0] = '+'
		}
		last, lastText := style{}, describeStyle(t, style{})
		for x := range t.cols {
			c := r.at(x)
			if c.char == wideTail {
				text = append(text, '<')
				continue
			}
			if c.style != last {
				if now := describeStyle(t, c.style); now != lastText {
					text, lastText = append(text, "{"+now+"}"...), now
				}
			}
			text, last = t.appendChar(text, c.char), c.style
		}
		lines = append(lines, string(text))
	}
	return lines
}

// sameLines ends the test at the first line that differs.
func sameLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s, line %d:\n got %q\nwant %q", what, i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: got %d lines, want %d", what, len(got), len(want))
	}
}

func fed(cols, rows int, output string) *Terminal {
	term := New(cols, rows)
	term.Feed([]byte(output))
	return term
}

// disorder leaves a terminal in as odd a state as it can, with nothing scrolled.
const disorder = "\x1b[2;2Hmain\x1b[3g\x1bH\x1b[>5u\x1b[>1u\x1b[45;1m\x1b(0\x1b7\x1b[?1049h\x1b[>3u\x1b[1;2r\x1b[?6h\x1b[?7lother\x1b7" +
	"\x1b[?1;5;45;1003;1004;1006;2004h\x1b[?25l\x1b[4;20h\x1b=\x1b[>4;2m\x1b[5 q\x1b)0\x0e\x1b[4:3;58:5:1m\x1b]8;;http://example.com\a"
