package cli

import (
	"slices"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func FuzzPlainText(f *testing.F) {
	f.Add("a\x1b]0;title\a\r\nb\u009b2J\u202e é 世界\r\xff", uint8(0))
	f.Fuzz(func(t *testing.T, text string, chunk uint8) {
		text += "\n"
		Equal(t, strings.ContainsAny(plain(text), "\x00\x1b\a\b\r\u009b\u202e"), false)
		var out strings.Builder
		w := &plainWriter{Writer: &out}
		for part := range slices.Chunk([]byte(text), int(chunk)+1) {
			Equal(t, Must(w.Write(part)), len(part))
		}
		Equal(t, out.String(), plain(text))
	})
}
