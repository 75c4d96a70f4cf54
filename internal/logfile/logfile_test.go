package logfile

import (
	"bytes"
	"math/rand/v2"
	"testing"

	. "lull/internal/testkit"
)

// at gives the stream's bytes, which follow from their offsets.
func at(offset int64, n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte((offset + int64(i)) % 251)
	}
	return data
}

type reader struct {
	*testing.T
	offset, read int64
}

func (r *reader) Write(p []byte) (int, error) {
	Equal(r, bytes.Equal(p, at(r.offset, len(p))), true)
	r.offset, r.read = r.offset+int64(len(p)), r.read+int64(len(p))
	return len(p), nil
}

func (r *reader) catchUp(l Log) {
	end := Must(l.Copy(r, r.offset, func(bytes int64) error {
		r.offset += bytes
		return nil
	}))
	Equal(r, end, r.offset)
}

func TestReadersGetEveryByteOrAreToldOfTheGap(t *testing.T) {
	for seed := range uint64(4) {
		random, l := rand.New(rand.NewPCG(seed, 0)), Log(t.TempDir()+"/log")
		w, prompt, written := l.Writer(), &reader{T: t}, int64(0)
		for range 400 {
			offset, n := w.End(), 1+random.IntN(60000)
			switch random.IntN(100) {
			case 0:
				offset += random.Int64N(1 << 30)
			case 1, 2, 3:
				offset = max(0, offset-random.Int64N(90000))
			case 4, 5:
				w.Close()
				w = l.Writer()
				Equal(t, w.End(), offset)
			}
			written += max(0, offset+int64(n)-max(offset, w.End()))
			OK(t, w.WriteAt(at(offset, n), offset))
			prompt.catchUp(l)
		}
		w.Close()
		Equal(t, prompt.read, written)
		late := &reader{T: t}
		late.catchUp(l)
		Equal(t, late.offset, w.End())
		if late.read == 0 || late.read > maxSegments*(segmentSize+60000) {
			t.Fatal("the log keeps", late.read)
		}
	}
}
