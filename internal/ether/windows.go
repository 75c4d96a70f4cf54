package ether

import (
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

const (
	// The wait before a probe doubles from firstProbe. After lastProbe, TCP's own take over.
	firstProbe = time.Millisecond
	lastProbe  = 128 * time.Millisecond
	// maxShut bounds what is remembered, since a connection may end without a word.
	maxShut = 4096
)

// shutWindows probes a peer soon after it has said that it has no room. netstack may not say
// when it has room again, if segments are larger than its program's reads, and TCP would
// wait 200 ms before asking.
type shutWindows struct {
	mu    sync.Mutex
	shut  map[connection]*shutWindow
	count atomic.Int32
}

type shutWindow struct {
	// seq and ack are those of the peer's last word.
	seq, ack uint32
	wait     time.Duration
	timer    *time.Timer
}

func (w *shutWindows) arrived(c connection, segment header.TCP, card *Card) {
	shut := segment.WindowSize() == 0 && segment.Flags()&^header.TCPFlagPsh == header.TCPFlagAck
	// The peer's own probes tell nothing of its window, and to answer them in kind would never end.
	isProbe := shut && len(segment) == header.TCPMinimumSize+1
	if isProbe || !shut && w.count.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	window := w.shut[c]
	if window != nil && shut && window.ack == segment.AckNumber() {
		// This is the answer to a probe.
		if window.wait < lastProbe {
			window.wait *= 2
			window.timer.Reset(window.wait)
		}
		return
	}
	if window != nil {
		window.timer.Stop()
		delete(w.shut, c)
	}
	if shut {
		if w.shut == nil || len(w.shut) >= maxShut {
			w.shut = map[connection]*shutWindow{}
		}
		window := &shutWindow{seq: segment.SequenceNumber(), ack: segment.AckNumber(), wait: firstProbe}
		window.timer, w.shut[c] = time.AfterFunc(firstProbe, func() { card.probe(c, window) }), window
	}
	w.count.Store(int32(len(w.shut)))
}

// probe sends again the last byte's place, which the peer drops and answers with its window.
func (c *Card) probe(to connection, window *shutWindow) {
	frame := Segment(to.near, to.far, &header.TCPFields{SrcPort: to.nearPort, DstPort: to.farPort, SeqNum: window.ack - 1, AckNum: window.seq, Flags: header.TCPFlagAck})
	header.Ethernet(frame).Encode(&header.EthernetFields{SrcAddr: c.Own, DstAddr: c.Peer, Type: header.IPv4ProtocolNumber})
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(frame)})
	defer pkt.DecRef()
	c.send(false, pkt)
}

// Segment returns a frame of TCP that has one byte of data, which a receiver always answers.
func Segment(from, to tcpip.Address, fields *header.TCPFields) []byte {
	const size = header.IPv4MinimumSize + header.TCPMinimumSize + 1
	frame := make([]byte, header.EthernetMinimumSize+size)
	header.Ethernet(frame).Encode(&header.EthernetFields{Type: header.IPv4ProtocolNumber})
	packet := header.IPv4(frame[header.EthernetMinimumSize:])
	packet.Encode(&header.IPv4Fields{TotalLength: size, TTL: 64, Protocol: uint8(header.TCPProtocolNumber), SrcAddr: from, DstAddr: to})
	packet.SetChecksum(^packet.CalculateChecksum())
	fields.DataOffset = header.TCPMinimumSize
	header.TCP(packet.Payload()).Encode(fields)
	return frame
}
