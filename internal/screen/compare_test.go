package screen

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

var randomRuns = flag.Int("random-runs", 150, "how many random sessions to compare with xterm.js")

// recordings gives each recording's name and something that it shows.
var recordings = [][2]string{
	{"vim", "a new line 日本語"}, {"less", "港に着く harbour"}, {"htop", "sleep 60"}, {"tmux", "int tide"},
	{"claude", "At hour 24"}, {"claude-fullscreen", "At hour 24"},
}

func recording(name string) []byte {
	return Must(io.ReadAll(Must(gzip.NewReader(bytes.NewReader(Must(os.ReadFile("testdata/" + name + ".gz")))))))
}

// compare feeds chunks to a Terminal and to an xterm.js, which must agree after
// each. After every so many chunks a viewer attaches, in turn new, in disorder and
// as it was. Through a Guard, it must come to equal the xterm.js that never left.
func compare(t *testing.T, x *xterms, cols, rows int, chunks [][]byte, every int, scrollback func([]string) []string) {
	check := func(what string, got, want xtermState) {
		t.Helper()
		sameLines(t, what, got.Screen, want.Screen)
		sameLines(t, "the scrollback of "+what, scrollback(got.Scrollback), scrollback(want.Scrollback))
		Equal(t, got.Replies, "")
	}
	term := New(cols, rows)
	x.create("direct", cols, rows)
	var guard Guard
	view := func(p []byte) { x.write("viewer", guard.Filter(nil, p)) }
	x.create("viewer", cols, rows)
	for i, chunk := range chunks {
		forward, _ := term.Feed(chunk)
		view(forward)
		x.write("direct", chunk)
		where, want := fmt.Sprintf("after chunk %d, %.300q", i, chunk), x.state("direct")
		sameLines(t, "the emulator "+where, describe(term), want.Screen)
		Equal(t, term.ScrollbackText(), trimEmptyRows([]byte(strings.Join(want.ScrollbackText, "\n"))))
		if i%every != every-1 && i != len(chunks)-1 {
			continue
		}
		check("a live viewer "+where, x.state("viewer"), want)
		switch turn := i / every % 3; turn {
		case 0, 1:
			x.create("viewer", cols, rows)
			view([]byte(disorder[:turn*len(disorder)]))
			view(term.Redraw(nil, 0))
		case 2:
			view(term.Redraw(nil, term.Scrolled()))
		}
		check("a redrawn viewer "+where, x.state("viewer"), want)
	}
}

// withoutWraps leaves out the marks of soft wraps, and the background of the gap
// that a wide character leaves as it wraps. Redraw cannot join a kept line to a
// row that the program rewrote or moved afterwards, as random output often does.
func withoutWraps(lines []string) (bare []string) {
	for _, line := range lines {
		bare = append(bare, lastBlank.ReplaceAllString(line[1:], " "))
	}
	return bare
}

var lastBlank = regexp.MustCompile(`\{[^{]*\} $`)

func TestRecordingsMatchXterm(t *testing.T) {
	for _, r := range recordings {
		t.Run(r[0], func(t *testing.T) {
			output, random := recording(r[0]), rand.New(rand.NewPCG(1, 1))
			var chunks [][]byte
			var screens strings.Builder
			for term, size := New(100, 30), len(output)/60; len(output) > 0; {
				n := min(1+random.IntN(size), len(output))
				chunks, output = append(chunks, output[:n]), output[n:]
				term.Feed(chunks[len(chunks)-1])
				screens.WriteString(term.Text())
			}
			Contains(t, screens.String(), r[1])
			compare(t, startXterms(t), 100, 30, chunks, 2, slices.Clone)
		})
	}
}

func TestRandomOutputMatchesXterm(t *testing.T) {
	x := startXterms(t)
	for seed := range *randomRuns {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := newGenerator(seed)
			chunks := make([][]byte, 40)
			for i := range chunks {
				for range 1 + g.IntN(8) {
					chunks[i] = append(chunks[i], g.portablePiece()...)
				}
			}
			compare(t, x, g.term.cols, g.term.rows, chunks, 4, withoutWraps)
		})
	}
}

func TestSoftWrapsReachViewersOfAnyWidth(t *testing.T) {
	long := strings.Repeat("abcdefghi日", 7)
	term, x := fed(20, 3, "\x1b[31m"+long+"\x1b[m\r\nshort\r\n"+long+"\r\n"), startXterms(t)
	for _, cols := range []int{20, 9, 100} {
		x.create("viewer", cols, 3)
		x.write("viewer", term.Redraw(nil, 0))
		state, lines := x.state("viewer"), ""
		for _, row := range append(state.Scrollback, state.Screen[len(state.Screen)-3:]...) {
			lines += strings.NewReplacer("|", "\n", "+", "", "<", "", " ", "", "{1000001 0 0 0 }", "", "{0 0 0 0 }", "").Replace(row)
		}
		Equal(t, strings.TrimSpace(lines), long+"\nshort\n"+long)
	}
}
