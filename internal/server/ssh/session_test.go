package ssh

import (
	"fmt"
	"testing"

	. "lull/internal/testkit"
)

const twoModes = "\x03\x00\x00\x00\x08" + "\x35\x00\x00\x00\x00"

func TestParseModes(t *testing.T) {
	for _, end := range []string{"", "\x00\x01\x00\x00\x00\x03", "\xa0\x00\x00\x00\x01", "\x01\x00\x00"} {
		Equal(t, fmt.Sprint(parseModes([]byte(twoModes+end))), "map[3:8 53:0]")
	}
}

func FuzzParseModes(f *testing.F) {
	f.Add([]byte(twoModes))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		for mode := range parseModes(encoded) {
			Equal(t, mode > 0 && mode < 160, true)
		}
	})
}
