package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

const (
	// window is how much a stream holds for a reader that is not reading.
	window = 512 << 10
	// wideWindow is the same for a stream that carries files.
	wideWindow = 4 << 20
	maxNotices = 64
)

// Message is one piece of a stream.
type Message struct {
	Kind Kind
	Data []byte
}

// Stream is an ordered, two-way flow of messages. A stream whose reader stalls
// holds up only its own sender.
type Stream struct {
	session *Session
	id      uint32
	notices chan Message
	done    chan struct{}

	// These are guarded by session.mu.
	readable sync.Cond
	inbox    []Message
	lent     []byte // the data of the message last read
	unpaid   int    // received and not yet credited back
	consumed int    // the part of unpaid that has been read
	credit   int
	window   int // for what it receives
	err      error
}

func (s *Session) addStream(id uint32) *Stream {
	st := &Stream{session: s, id: id, credit: window, window: window, notices: make(chan Message, maxNotices), done: make(chan struct{})}
	st.readable.L = &s.mu
	s.streams[id] = st
	return st
}

// Send queues a copy of data, in messages of up to MaxMessage bytes. It waits
// while the peer is a window behind.
func (st *Stream) Send(kind Kind, data []byte) error {
	s := st.session
	for {
		part := clone(data[:min(len(data), MaxMessage)])
		data = data[len(part):]
		s.mu.Lock()
		for st.err == nil && (st.credit <= 0 || s.backlogCost > maxUnacked) {
			s.acked.Wait()
		}
		err := st.err
		if err == nil {
			st.credit -= cost(part)
			s.enqueue(packet{typ: typeMessage, kind: kind, stream: st.id, data: part})
		}
		s.mu.Unlock()
		if err != nil || len(data) == 0 {
			return err
		}
	}
}

// Recv returns the next message, whose data is good until the next Recv. It returns
// io.EOF once the peer has closed the stream and everything is read.
func (st *Stream) Recv() (Message, error) {
	s := st.session
	s.mu.Lock()
	defer s.mu.Unlock()
	recycle(st.lent)
	st.lent = nil
	for len(st.inbox) == 0 {
		if st.err != nil {
			return Message{}, st.err
		}
		st.readable.Wait()
	}
	m := st.inbox[0]
	st.inbox[0], st.lent = Message{}, m.Data
	st.inbox = st.inbox[1:]
	if st.consumed += cost(m.Data); st.consumed >= st.window/4 && st.err == nil {
		st.grant(st.consumed)
		st.unpaid, st.consumed = st.unpaid-st.consumed, 0
	}
	return m, nil
}

func (st *Stream) grant(credit int) {
	st.session.enqueue(packet{typ: typeCredit, stream: st.id, data: binary.LittleEndian.AppendUint32(nil, uint32(credit))})
}

// Widen lets the peer send further ahead, which is quicker for bulk data.
func (st *Stream) Widen() {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	if st.err == nil {
		st.grant(wideWindow - st.window)
		st.window = wideWindow
	}
}

// pending reports whether a message has arrived that Recv has not returned.
func (st *Stream) pending() bool {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	return len(st.inbox) > 0
}

// Notify sends a short message that passes any which are waiting to be read.
// A peer that leaves 64 of them unread loses the next.
func (st *Stream) Notify(kind Kind, data []byte) {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	if st.err == nil {
		st.session.enqueue(packet{typ: typeNotice, kind: kind, stream: st.id, data: bytes.Clone(data)})
	}
}

// Notices delivers what the peer sent with Notify.
func (st *Stream) Notices() <-chan Message { return st.notices }

// Done is closed when either side closes the stream, or the session ends.
func (st *Stream) Done() <-chan struct{} { return st.done }

// Abandoned reports whether the peer closed the stream, as against losing it.
func (st *Stream) Abandoned() bool {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	return errors.Is(st.err, io.EOF)
}

// Close ends the stream in both directions. What was sent still arrives.
func (st *Stream) Close() {
	st.session.mu.Lock()
	defer st.session.mu.Unlock()
	if st.err == nil {
		st.session.enqueue(packet{typ: typeClose, stream: st.id})
		st.end(io.ErrClosedPipe)
	}
	st.inbox = nil
}

func (st *Stream) end(err error) {
	if st.err != nil {
		return
	}
	st.err = err
	delete(st.session.streams, st.id)
	close(st.done)
	st.readable.Broadcast()
	st.session.acked.Broadcast()
}

func (st *Stream) deliver(p packet) {
	s := st.session
	switch {
	case p.typ == typeMessage && st.unpaid < st.window:
		st.unpaid += cost(p.data)
		st.inbox = append(st.inbox, Message{p.kind, p.data})
		st.readable.Broadcast()
	case p.typ == typeNotice:
		select {
		case st.notices <- Message{p.kind, p.data}:
		default:
		}
	case p.typ == typeCredit && len(p.data) == 4:
		st.credit = min(wideWindow, st.credit+int(binary.LittleEndian.Uint32(p.data)))
		s.acked.Broadcast()
	case p.typ == typeClose:
		st.end(io.EOF)
	default:
		s.fail(errProtocol)
	}
}
