package ether

import (
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

const (
	// maxQueued bounds what waits for a peer that is not reading. Beyond it frames are lost, as
	// on any Ethernet. TCP's own windows keep a peer that reads well under it.
	maxQueued = 32 << 20
	// frameCost is about what a queued frame takes beside its bytes.
	frameCost = 512

	// While more frames are expected, up to gather of them wait, for up to gatherFor, so that
	// the peer is woken once for all.
	gather    = 16
	gatherFor = time.Millisecond
	// After patience frames in a row have waited in vain, none does for restFor.
	patience = 3
	restFor  = 100 * time.Millisecond
)

// sender writes at once if it can, and otherwise queues: a socket may have room for only a
// few frames, and each one lost would stall its connection.
type sender struct {
	raw       syscall.RawConn
	checksums bool

	mu     sync.Mutex
	queue  []*stack.PacketBuffer
	queued int
	timer  *time.Timer
	// inVain counts the frames in a row that waited, and no other came.
	inVain    int
	restUntil time.Time
	// busy means that some goroutine is writing the queue, and owns out.
	busy bool
	out  batch
}

// send does not wait. more says that other frames are likely to follow soon.
func (s *sender) send(more bool, packets ...*stack.PacketBuffer) {
	if !s.enqueue(more, packets) {
		return
	}
	var emptied bool
	_ = s.raw.Control(func(fd uintptr) { emptied = s.flush(fd) })
	if !emptied {
		go func() { _ = s.raw.Write(s.flush) }()
	}
}

// enqueue reports whether the caller must now flush.
func (s *sender) enqueue(more bool, packets []*stack.PacketBuffer) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pkt := range packets {
		if s.queued <= maxQueued {
			s.queue, s.queued = append(s.queue, pkt.IncRef()), s.queued+pkt.Size()+frameCost
		}
	}
	switch more = more && time.Now().After(s.restUntil); {
	case s.busy:
		return false
	case more && len(s.queue) == 1:
		s.timer.Reset(gatherFor)
		return false
	case more && len(s.queue) < gather:
		s.inVain = 0
		return false
	}
	s.timer.Stop()
	s.busy = true
	return true
}

func (s *sender) endGathering() {
	s.mu.Lock()
	if len(s.queue) == 1 {
		if s.inVain++; s.inVain >= patience {
			s.restUntil = time.Now().Add(restFor)
		}
	}
	s.mu.Unlock()
	s.send(false)
}

// flush writes until the queue is empty, which it reports, or the socket is full.
func (s *sender) flush(fd uintptr) (emptied bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		next := s.queue[:min(len(s.queue), batchSize)]
		s.mu.Unlock()
		s.out.reset()
		for _, pkt := range next {
			if s.checksums {
				s.out.addSummedPacket(pkt)
			} else {
				s.out.addPacket(pkt)
			}
		}
		n, errno := s.out.transfer(unix.SYS_SENDMMSG, fd)
		s.out.releaseCopies()
		s.mu.Lock()
		if errno == unix.EAGAIN {
			return false
		} else if errno != 0 {
			n = 1
		}
		for i, pkt := range s.queue[:n] {
			s.queued -= pkt.Size() + frameCost
			pkt.DecRef()
			s.queue[i] = nil
		}
		if n == len(s.queue) {
			s.queue = s.queue[:0]
		} else {
			s.queue = s.queue[n:]
		}
	}
	s.busy = false
	return true
}
