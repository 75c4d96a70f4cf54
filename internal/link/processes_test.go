package link

import (
	"testing"

	. "lull/internal/testkit"
)

func FuzzLogChunk(f *testing.F) {
	f.Add(LogChunk{"id", 7, []byte("text")}.Append(nil))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\xff\x00"))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x00\x09short"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if chunk, err := ParseLogChunk(data); err == nil {
			Equal(t, chunk.Offset >= 0, true)
			Equal(t, string(chunk.Append(nil)), string(data))
		}
	})
}
