package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "lull/internal/testkit"
)

// wire is an engine: the guest keeps one end for good, and each host end that it
// hands out replaces the last, dropping whatever is in transit.
type wire struct {
	mu      sync.Mutex
	changed sync.Cond
	queues  [2][][]byte // to the guest, and to the host
	epoch   int
	closed  bool
}

type end struct {
	*wire
	side, epoch int
}

func (e end) dead() bool { return e.closed || e.side == 1 && e.epoch != e.wire.epoch }

func (e end) Read(frames []Frame) (n int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for ; !e.dead(); e.changed.Wait() {
		for ; n < len(frames) && len(e.queues[e.side]) > 0; n++ {
			frames[n], e.queues[e.side] = split(e.queues[e.side][0], frames[n]), e.queues[e.side][1:]
		}
		if n > 0 {
			return n, nil
		}
	}
	return 0, io.EOF
}

func split(data []byte, into Frame) Frame {
	header := into.Header[:copy(into.Header, data)]
	return Frame{header, into.Data[:copy(into.Data, data[len(header):])]}
}

func join(f Frame) []byte { return slices.Concat(f.Header, f.Data) }

func (e end) Write(frames []Frame) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dead() {
		return io.ErrClosedPipe
	}
	for _, f := range frames {
		e.queues[1-e.side] = append(e.queues[1-e.side], join(f))
	}
	e.changed.Broadcast()
	return nil
}

func (end) Close() error { return nil }

func (w *wire) hostEnd() end {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.epoch++
	w.queues = [2][][]byte{}
	w.changed.Broadcast()
	return end{w, 1, w.epoch}
}

func newWire(t *testing.T) *wire {
	w := new(wire)
	w.changed.L = &w.mu
	t.Cleanup(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.closed = true
		w.changed.Broadcast()
	})
	return w
}

func connect(t *testing.T, guest func(*Stream)) (*Session, *wire) {
	w, host := newWire(t), New()
	go func() { _ = Serve(end{wire: w}, guest) }()
	host.Attach(w.hostEnd())
	return host, w
}

func echo(st *Stream) {
	defer st.Close()
	for {
		m, err := st.Recv()
		if err != nil || m.Kind == KindStdinEnd || st.Send(KindStdout, m.Data) != nil {
			return
		}
	}
}

// echoed sends data in random pieces, and calls each for every piece that returns.
func echoed(host *Session, random *rand.Rand, data []byte, each func()) (got []byte, err error) {
	st := host.Open()
	defer st.Close()
	go func() {
		for len(data) > 0 {
			n := min(len(data), random.IntN(1<<random.IntN(19)))
			_ = st.Send(KindStdin, data[:n])
			data = data[n:]
		}
		_ = st.Send(KindStdinEnd, nil)
	}()
	for {
		m, err := st.Recv()
		if err != nil {
			return got, err
		}
		got = append(got, m.Data...)
		each()
	}
}

func TestNoByteIsLostOrRepeatedAcrossReconnections(t *testing.T) {
	for seed := range uint64(12) {
		// In a bubble, a link that stalls fails at once, as a deadlock.
		synctest.Test(t, func(t *testing.T) {
			host, w := connect(t, echo)
			var streams sync.WaitGroup
			var attaching sync.Mutex
			for i := range uint64(4) {
				data := make([]byte, 2<<20)
				_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(i)}).Read(data)
				cuts := rand.New(rand.NewPCG(i, seed))
				streams.Go(func() {
					got, err := echoed(host, rand.New(rand.NewPCG(seed, i)), data, func() {
						if cuts.IntN(30) == 0 {
							attaching.Lock()
							defer attaching.Unlock()
							host.Attach(w.hostEnd())
						}
					})
					if !errors.Is(err, io.EOF) || !bytes.Equal(got, data) {
						t.Errorf("seed %d: %d of %d bytes came back, then %v", seed, len(got), len(data), err)
					}
				})
			}
			streams.Wait()
			Equal(t, w.epoch > 10, true)
		})
	}
}

func TestAStalledReaderHoldsUpOnlyItsOwnStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, _ := connect(t, echo)
		stalled, sent := host.Open(), 0
		go func() {
			for stalled.Send(KindStdin, make([]byte, 1000)) == nil {
				sent += 1000
			}
		}()
		synctest.Wait()
		Equal(t, sent > window && sent < 3*window, true)
		got, _ := echoed(host, rand.New(rand.NewPCG(1, 1)), make([]byte, 10<<20), func() {})
		Equal(t, len(got), 10<<20)
		stalled.Close()
	})
}

func TestANewHostEndsTheOldOnesStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan string, 2)
		old, w := connect(t, func(st *Stream) {
			_, err := st.Recv()
			ended <- fmt.Sprint(err, " ", st.Abandoned())
		})
		old.Open()
		synctest.Wait()
		next := New()
		next.Attach(w.hostEnd())
		Equal(t, <-ended, ErrReplaced.Error()+" false")
		next.Open().Close()
		Equal(t, <-ended, "EOF true")
	})
}

func TestCallsCarryLargeRequestsRefusalsAndDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, _ := connect(t, func(st *Stream) {
			if req, _ := st.RecvRequest(); req.Exec != nil {
				_ = st.SendReply(Reply{Error: fmt.Sprint(len(req.Exec.Argv[0]), " is too many")})
			}
		})
		_, err := host.Call(t.Context(), Request{Exec: &Command{Argv: []string{string(bytes.Repeat([]byte("é"), 1<<20))}}})
		Equal[error](t, err, RefusedError{Text: "2097152 is too many"})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = host.Call(ctx, Request{})
		Equal(t, err, context.DeadlineExceeded)
	})
}

func TestAGuestThatBreaksTheRulesLosesItsSession(t *testing.T) {
	for name, p := range map[string]packet{
		"opens a stream":    {typ: typeOpen, stream: 9},
		"ignores a window":  {typ: typeMessage, stream: 1, data: make([]byte, MaxMessage)},
		"sends a bad grant": {typ: typeCredit, stream: 1, data: []byte{1}},
	} {
		t.Run(name, func(t *testing.T) {
			host := New()
			st := host.Open()
			for p.session, p.seq = host.id, 1; p.seq < 100; p.seq++ {
				host.receive(p)
			}
			Equal(t, host.Err(), errProtocol)
			Equal(t, len(st.inbox) <= window/MaxMessage, true)
		})
	}
}

func FuzzPackets(f *testing.F) {
	for typ := typeHello; typ <= typeClose; typ++ {
		f.Add(join(packet{typ: typ, session: 1, seq: 1, ack: 1, stream: 1, data: []byte("data")}.frame(nil)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := parsePacket(Frame{data[:min(len(data), headerSize)], data[min(len(data), headerSize):]})
		if err != nil {
			return
		}
		Equal(t, string(join(p.frame(nil))), string(data))
		host := newSession(p.session, nil)
		st := host.Open()
		host.receive(p)
		host.receive(p)
		Equal(t, len(st.inbox) <= 1 && st.credit <= wideWindow && host.backlogCost >= 0, true)
	})
}

func FuzzParseReply(f *testing.F) {
	for _, seed := range []string{`{"exit":{"code":137,"signal":9}}`, `{"exit":{"code":256}}`, `{"error":"no"}`, `null`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		reply, err := ParseReply(Message{KindReply, data})
		if err != nil {
			Equal(t, len(err.Error()) <= 2000, true)
		} else if e := reply.Exit; e != nil {
			Equal(t, int(byte(e.Code)), e.Code)
		}
	})
}
