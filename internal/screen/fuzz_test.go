package screen

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func randomOutput(seed int) (output []byte) {
	g := newGenerator(seed)
	for range 10 + g.IntN(150) {
		output = append(output, g.anyPiece()...)
	}
	return output
}

func checkInvariants(t *testing.T, term *Terminal) {
	Equal(t, term.x >= 0 && term.x <= term.cols && term.y >= 0 && term.y < term.rows, true)
	for _, r := range slices.Concat(term.main.ring, term.alternate.ring) {
		Equal(t, len(r.cells) <= term.cols && r.at(0).char != wideTail, true)
		for x, c := range r.cells {
			if (c.char&wide != 0) != (r.at(x+1).char == wideTail) {
				t.Fatalf("half of a wide character at column %d", x)
			}
		}
	}
}

func FuzzTerminal(f *testing.F) {
	for seed := range 400 {
		f.Add(randomOutput(seed), uint8(seed), uint8(seed/7), uint16(seed*37))
	}
	f.Fuzz(func(t *testing.T, output []byte, width, height uint8, at uint16) {
		output = output[:min(len(output), 4096)]
		cols, rows, cut := 2+int(width%30), 1+int(height%8), int(at)%(len(output)+1)

		whole, split := New(cols, rows), New(cols, rows)
		forward, replies := whole.Feed(output)
		splitForward, splitReplies := feedBytes(split, string(output))
		checkInvariants(t, whole)
		sameLines(t, "fed by the byte", describeAll(split), describeAll(whole))
		Equal(t, split.ScrollbackText(), whole.ScrollbackText())
		Equal(t, splitForward, string(forward))
		Equal(t, strings.HasPrefix(splitReplies, string(replies)), true)
		Equal(t, len(forward) <= maxTitle*len(output), true)

		term, viewer := fed(cols, rows, string(output[:cut])), New(cols, rows)
		if at%2 == 1 {
			viewer.Feed([]byte(disorder))
			viewer.history.clear()
		}
		var guard Guard
		view := func(what string, p []byte) {
			_, replies := viewer.Feed(guard.Filter(nil, p))
			Equal(t, string(replies), "")
			sameLines(t, what, describeAll(viewer), describeAll(term))
		}
		view("a redrawn viewer", term.Redraw(nil, 0))
		forward, _ = term.Feed(output[cut:])
		view("a live viewer", forward)
		Equal(t, viewer.ScrollbackText(), term.ScrollbackText())

		term.Resize(int(height%30), int(width%8))
		checkInvariants(t, term)
		viewer = New(term.Size())
		view("a viewer after a resize", term.Redraw(nil, 0))
		term.Feed(output)
		checkInvariants(t, term)
	})
}

// guarded describes, without the parser, a superset of what a Guard may emit.
var guarded = regexp.MustCompile(`^(?:[\x07-\x0f]|[^\x00-\x1f\x7f-\x9f]|\x1b(?:[78DEHM=>cno]|#8|[(-+][B0A])` +
	`|\x1b\[[<-?]?[0-;]*[ !$']?[@-Z\x60a-hlmnp-su}~]|\x1b\[0*(?:1[4689]|2[23](?:;0*[12]?){0,2})t` +
	`|\x1b\](?:[0124]|8|1[012]|104|11[012]|133)(?:;[^\x00-\x1f\x7f-\x9f]*)?(?:\x07|\x1b\\))*$`)

var clipboardMode = regexp.MustCompile(`\x1b\[\?(?:[0-9]*;)*0*5522(?:;[0-9]*)*h`)

func FuzzGuard(f *testing.F) {
	for seed := range 100 {
		f.Add(randomOutput(seed))
	}
	f.Add([]byte("\x1b[?1;5522h\x1b[18;21t\x1bPtmux;\x1b\x1b]52;c;?\a\x1b\\\x1b]8;;file:///\a\x1b[5i"))
	f.Fuzz(func(t *testing.T, output []byte) {
		out := new(Guard).Filter(nil, output)
		if !guarded.Match(out) || clipboardMode.Match(out) || !bytes.Equal(out, bytes.ToValidUTF8(out, nil)) {
			t.Fatalf("let through %q", out)
		}
		Equal(t, filterBytes(&Guard{}, string(output)), string(out))
		Equal(t, string(new(Guard).Filter(nil, out)), string(out))
	})
}

func FuzzDetachKeys(f *testing.F) {
	for i, key := range slices.Concat(otherKeys, eventsThatAreNotKeys) {
		press := detachPresses[i%len(detachPresses)]
		f.Add(press+key+press+key, uint8(i))
	}
	f.Fuzz(func(t *testing.T, input string, size uint8) {
		var reads []string
		for read := range slices.Chunk([]byte(input), 1+int(size)) {
			reads = append(reads, string(read))
		}
		_, want := typeKeys(input)
		out, detach := typeKeys(reads...)
		Equal(t, detach, want)
		if detach {
			Equal(t, strings.HasPrefix(input, out), true)
			Equal(t, strings.Count(input, "\x1d")+strings.Count(input, "93") >= 2, true)
		} else {
			Equal(t, out, input)
		}
	})
}
