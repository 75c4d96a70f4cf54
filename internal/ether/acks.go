package ether

import (
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

const (
	// ackDelay is how long an acknowledgement waits for an answer that would carry it.
	ackDelay = 5 * time.Millisecond
	// smallSegment is the most data that is taken for a request or an answer, not a stream.
	smallSegment = 8 << 10
)

// delayedAcks is RFC 1122's delayed acknowledgement, which netstack lacks. Each frame wakes
// another process, and without it half the frames of a conversation say nothing.
type delayedAcks struct {
	mu    sync.Mutex
	slots [256]ackSlot
	timer *time.Timer
	armed bool
	// unanswered counts the acknowledgements that are held.
	unanswered atomic.Int32
}

// ackSlot is about a connection that has something to acknowledge.
type ackSlot struct {
	connection // zero if the slot is free
	// end is what will acknowledge the segment, and lone says that no other came with it.
	end  uint32
	lone bool
	held *stack.PacketBuffer
}

func (d *delayedAcks) slot(c connection) *ackSlot { return &d.slots[uint8(c.farPort+c.nearPort)] }

// arrived is told of each segment before the stack is.
func (d *delayedAcks) arrived(c connection, segment header.TCP) {
	size := len(segment) - int(segment.DataOffset())
	// The first window that a server offers is too small for a full segment to follow a small
	// one, so its first acknowledgement cannot wait.
	opens := segment.Flags()&(header.TCPFlagSyn|header.TCPFlagAck) == header.TCPFlagSyn
	if size <= 0 && !opens {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch s := d.slot(c); {
	case s.connection == c:
		s.lone = false
	case s.held == nil:
		*s = ackSlot{connection: c, end: segment.SequenceNumber() + uint32(size), lone: size <= smallSegment && segment.Flags().Contains(header.TCPFlagPsh)}
	}
}

// holds reports whether it has taken a packet that is on its way out, for card to send later.
func (d *delayedAcks) holds(pkt *stack.PacketBuffer, card *Card) bool {
	segment := header.TCP(pkt.TransportHeader().Slice())
	if pkt.TransportProtocolNumber != header.TCPProtocolNumber || len(segment) < header.TCPMinimumSize || segment.Flags().Contains(header.TCPFlagSyn) {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	packet := header.IPv4(pkt.NetworkHeader().Slice())
	c := connection{packet.SourceAddress(), packet.DestinationAddress(), segment.SourcePort(), segment.DestinationPort()}
	s := d.slot(c)
	switch {
	case s.connection != c:
		return false
	case s.held != nil:
		// This one says all that it did.
		s.held.DecRef()
		d.unanswered.Add(-1)
	case s.lone && segment.Flags() == header.TCPFlagAck && pkt.Data().Size() == 0 && segment.AckNumber() == s.end:
		if s.held = pkt.IncRef(); d.timer == nil {
			d.timer = time.AfterFunc(ackDelay, func() { d.release(card) })
		} else if !d.armed {
			d.timer.Reset(ackDelay)
		}
		d.armed = true
		d.unanswered.Add(1)
		return true
	}
	*s = ackSlot{}
	return false
}

func (d *delayedAcks) release(card *Card) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var due []*stack.PacketBuffer
	for i := range d.slots {
		if s := &d.slots[i]; s.held != nil {
			due, *s = append(due, s.held), ackSlot{}
			d.unanswered.Add(-1)
		}
	}
	card.send(false, due...)
	for _, pkt := range due {
		pkt.DecRef()
	}
	d.armed = false
}
