package wire

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"
	"testing/synctest"

	. "lull/internal/testkit"
)

func TestFramesArriveWholeHoweverTheStreamIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	var stream bytes.Buffer
	w, sent := NewWriter(&stream), [][]byte{nil, make([]byte, MaxFrame)}
	for range 200 {
		sent = append(sent, bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(1<<random.IntN(18))))
	}
	for i, data := range sent {
		cut := random.IntN(len(data) + 1)
		OK(t, w.Send(Control+Channel(i%5), data[:cut], data[cut:]))
	}
	Equal(t, w.Send(Link, make([]byte, MaxFrame+1)), ErrMalformed)
	r := NewReader(iotest.HalfReader(&stream))
	for i, want := range sent {
		channel, data, err := r.Next()
		OK(t, err)
		Equal(t, channel, Control+Channel(i%5))
		Equal(t, bytes.Equal(data, want), true)
	}
	_, _, err := r.Next()
	Equal(t, err, io.EOF)
}

func TestAHoldLetsOnlyOrdersThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stream bytes.Buffer
		w := NewWriter(&stream)
		w.Hold()
		go func() { _ = w.Send(Link, []byte("late")) }()
		synctest.Wait()
		OK(t, w.Send(Control, []byte("early")))
		w.Release()
		synctest.Wait()
		Equal(t, stream.String(), "\x01\x05\x00\x00early\x02\x04\x00\x00late")
	})
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("\x01\x02\x00\x00{}\x03\x00\x00\x00\x02\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var again bytes.Buffer
		r, w := NewReader(bytes.NewReader(stream)), NewWriter(&again)
		for channel, data, err := r.Next(); err == nil; channel, data, err = r.Next() {
			OK(t, w.Send(channel, data))
		}
		Equal(t, bytes.HasPrefix(stream, again.Bytes()), true)
	})
}
