package share

import (
	"bytes"
	"testing"

	. "lull/internal/testkit"
)

func FuzzReadHeld(f *testing.F) {
	whole := []byte(`abc{"held":[{"path":"L2E=","size":3,"copy":0}]}` + "\x03\x00\x00\x00\x00\x00\x00\x00")
	Equal(f, Must(readIndex(bytes.NewReader(whole), int64(len(whole)))).byPath()["/a"].Size, 3)
	f.Add(whole)
	f.Add(whole[:20])
	f.Add([]byte(`{"held":[null]}` + "\x00\x00\x00\x00\x00\x00\x00\x80"))
	f.Fuzz(func(t *testing.T, data []byte) {
		x, _ := readIndex(bytes.NewReader(data), int64(len(data)))
		for path, h := range x.byPath() {
			Equal(t, string(h.Path), path)
		}
	})
}
