package screen

import (
	"strings"
	"testing"

	. "lull/internal/testkit"
)

var (
	detachPresses = []string{
		"\x1d", "\x1b[93;5u", "\x1b[93;5:1u", "\x1b[93;69u", "\x1b[93;197:2u", "\x1b[93:125;5u", "\x1b[1098::93;5u", "\x1b[57:93;6u",
		"\x1b[27;5;93~",
	}
	eventsThatAreNotKeys = []string{
		"", "\x1b[93;5:3u", "\x1b[57442;1:3u\x1b[57442;5u", "\x1b[1;1:3A", "\x1b[O\x1b[I", "\x1b[<35;10;10M", "\x1b[67;10;10M", "\x1b[MC\xff!",
	}
	otherKeys = []string{
		"a", "é", "\x1b", "\x1bx", "\x1b[A", "\x1bOP", "\x1b[93u", "\x1b[93;7u", "\x1b[93:125;6u", "\x1b[97;5u", "\x1b[27;3;93~", "\x1b[<0;1;1M",
		"\x1b[M !!", "\x1b[200~\x1d\x1d\x1b[93;5u\x1b\x1b[201~",
	}
)

// typeKeys passes reads through a new DetachKeys, and flushes it at the end.
func typeKeys(reads ...string) (string, bool) {
	var d DetachKeys
	var out []byte
	for _, read := range reads {
		var detach bool
		if out, detach = d.Filter(out, []byte(read)); detach {
			return string(out), true
		}
	}
	return string(d.Flush(out)), false
}

func TestTwoPressesDetach(t *testing.T) {
	for _, press := range detachPresses {
		for _, between := range eventsThatAreNotKeys {
			input := "a" + press + between + press + "b"
			for cut := range len(input) {
				out, detach := typeKeys(input[:cut], input[cut:])
				Equal(t, detach, true)
				// An ESC that ends a read goes at once, and takes what was held with it.
				if !strings.HasSuffix(input[:cut], "\x1b") {
					Equal(t, out, "a")
				}
			}
		}
	}
}

func TestAnotherKeyReleasesThePress(t *testing.T) {
	for _, press := range detachPresses {
		for _, key := range otherKeys {
			input := press + "\x1b[93;5:3u" + key + press
			for cut := range len(input) {
				out, detach := typeKeys(input[:cut], input[cut:])
				Equal(t, detach, false)
				Equal(t, out, input)
			}
		}
	}
}

func TestHoldingAndFlush(t *testing.T) {
	var d DetachKeys
	filter := func(input, want string, holding bool) {
		t.Helper()
		out, detach := d.Filter(nil, []byte(input))
		Equal(t, string(out), want)
		Equal(t, detach, false)
		Equal(t, d.Holding(), holding)
	}
	filter("\x1b", "\x1b", false)
	filter("\x1d", "", true)
	filter("\x1b", "\x1d\x1b", false)
	filter("x\x1b[", "x", true)
	Equal(t, string(d.Flush(nil)), "\x1b[")
	filter("A\x1d", "A", true)
	Equal(t, string(d.Flush(nil)), "\x1d")
	filter("\x1b[I", "\x1b[I", false)
	_, detach := d.Filter(nil, []byte("\x1d"))
	Equal(t, detach, true)
}
