package link

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
)

const (
	// ackAfter is how much a side receives before it acknowledges unasked.
	ackAfter = 2 << 20
	// maxUnacked is how much a side keeps for resending before Send waits.
	maxUnacked = 8 << 20
	// maxBacklog fails a session whose peer provokes replies and acknowledges none.
	maxBacklog = 1 << 18
)

// ErrReplaced ends a guest's session when another host greets it.
var ErrReplaced = errors.New("another host took over the link")

var errProtocol = errors.New("the guest broke the link protocol")

// Session is one side of a link. It outlives the connections under it.
type Session struct {
	id     uint64
	accept func(*Stream) // nil on the host, which opens every stream

	mu         sync.Mutex
	sendable   sync.Cond // the writer has work
	acked      sync.Cond // Send may have room
	conn       Conn
	err        error
	streams    map[uint32]*Stream
	lastStream uint32

	backlog     []packet // numbered and not yet acknowledged
	backlogCost int
	written     int // how many of backlog went out on conn
	lastSeq     uint64
	received    uint64
	ackOwed     int
	helloOwed   bool
	// A peer can acknowledge a packet that is still being written. So payloads that it has
	// released are reused only while no writer is at work.
	writers  int
	released [][]byte
}

func newSession(id uint64, accept func(*Stream)) *Session {
	s := &Session{id: id, accept: accept, streams: map[uint32]*Stream{}}
	s.sendable.L, s.acked.L = &s.mu, &s.mu
	return s
}

// New returns the host's side of a new link. Its first Attach ends any session
// that the guest had with another host.
func New() *Session { return newSession(rand.Uint64(), nil) }

// Attach carries the session on over conn, and closes the connection before it.
func (s *Session) Attach(conn Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		_ = conn.Close()
		return
	}
	s.detach()
	s.conn, s.written, s.helloOwed = conn, 0, true
	s.startWriter(conn)
	go func() {
		_ = readPackets(conn, s.receive)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.conn == conn {
			s.detach()
		}
	}()
}

func (s *Session) detach() {
	if s.conn != nil && s.accept == nil {
		_ = s.conn.Close()
	}
	s.conn = nil
	s.sendable.Broadcast()
}

// Serve is the guest's side. It calls accept, in a new goroutine, for each
// stream that a host opens, and returns when conn fails. An engine replaces the
// far end of conn without the guest seeing it; the host's greeting marks that.
func Serve(conn Conn, accept func(*Stream)) error {
	var s *Session
	err := readPackets(conn, func(p packet) {
		if p.typ == typeHello && (s == nil || s.id != p.session) {
			if s != nil {
				s.Close(ErrReplaced)
			}
			s = newSession(p.session, accept)
			s.conn = conn
			s.startWriter(conn)
		}
		if s != nil {
			s.receive(p)
		}
		if !isLarge(p.data) {
			// A key or a request is acted on before the read that finds nothing.
			runtime.Gosched()
		}
	})
	if s != nil {
		s.Close(err)
	}
	return err
}

// Close ends the session. Its streams deliver what has arrived, then err.
func (s *Session) Close(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail(err)
}

// Err says why the session ended, or is nil.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Session) fail(err error) {
	if s.err != nil {
		return
	}
	s.err, s.backlog, s.written = err, nil, 0
	for _, st := range s.streams {
		st.end(err)
	}
	s.detach()
}

// Open starts a stream. It does not wait for the guest.
func (s *Session) Open() *Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastStream++
	st := s.addStream(s.lastStream)
	if s.err != nil {
		st.end(s.err)
	}
	s.enqueue(packet{typ: typeOpen, stream: st.id})
	return st
}

func (s *Session) enqueue(p packet) {
	if len(s.backlog) >= maxBacklog {
		s.fail(errProtocol)
	}
	if s.err != nil {
		return
	}
	s.lastSeq++
	p.seq = s.lastSeq
	s.backlog = append(s.backlog, p)
	s.backlogCost += cost(p.data)
	s.sendable.Broadcast()
}

func (s *Session) startWriter(conn Conn) {
	s.writers++
	go s.write(conn)
}

func (s *Session) write(conn Conn) {
	var headers [maxBatch][headerSize]byte
	for frames := make([]Frame, 0, maxBatch); ; clear(frames) {
		if frames = s.next(conn, frames[:0], &headers); frames == nil {
			return
		}
		// A packet that fails to go out stays in the backlog for the next
		// connection. The reader notices that this one is dead.
		_ = conn.Write(frames)
	}
}

// next waits for packets to write on conn. It returns nil once conn is replaced.
func (s *Session) next(conn Conn, frames []Frame, headers *[maxBatch][headerSize]byte) []Frame {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writers--; s.writers == 0 {
		s.recycleReleased()
	}
	for s.conn == conn {
		var p packet
		switch {
		case s.helloOwed && len(frames) == 0:
			p.typ, s.helloOwed = typeHello, false
		case s.written < len(s.backlog) && len(frames) < maxBatch:
			p = s.backlog[s.written]
			s.written++
		case len(frames) > 0:
			s.writers++
			return frames
		case s.ackOwed >= ackAfter:
			p.typ = typeAck
		default:
			s.sendable.Wait()
			continue
		}
		p.session, p.ack, s.ackOwed = s.id, s.received, 0
		frames = append(frames, p.frame(headers[len(frames)][:0]))
	}
	return nil
}

func (s *Session) receive(p packet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.session != s.id || s.err != nil {
		return
	}
	s.release(p.ack)
	switch {
	case p.typ == typeHello && s.accept != nil:
		// Earlier packets, and the acknowledgements in them, may be lost.
		s.written, s.ackOwed = 0, ackAfter
		s.sendable.Broadcast()
	case p.typ > typeAck && p.seq == s.received+1:
		s.received++
		if s.ackOwed += cost(p.data); s.ackOwed >= ackAfter {
			s.sendable.Broadcast()
		}
		s.deliver(p)
	}
}

// release forgets the packets that the peer has.
func (s *Session) release(ack uint64) {
	n := 0
	for ; n < len(s.backlog) && s.backlog[n].seq <= ack; n++ {
		s.backlogCost -= cost(s.backlog[n].data)
		if isLarge(s.backlog[n].data) && len(s.released) < maxUnacked/MaxMessage {
			s.released = append(s.released, s.backlog[n].data)
		}
		s.backlog[n] = packet{}
	}
	if n > 0 {
		s.backlog, s.written = s.backlog[n:], max(0, s.written-n)
		s.acked.Broadcast()
	}
	if s.writers == 0 {
		s.recycleReleased()
	}
}

func (s *Session) recycleReleased() {
	for _, data := range s.released {
		recycle(data)
	}
	clear(s.released)
	s.released = s.released[:0]
}

func (s *Session) deliver(p packet) {
	if p.typ == typeOpen {
		if s.accept == nil {
			s.fail(errProtocol)
			return
		}
		go s.accept(s.addStream(p.stream))
	} else if st := s.streams[p.stream]; st != nil {
		st.deliver(p)
	}
}
