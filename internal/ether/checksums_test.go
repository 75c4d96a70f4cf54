package ether

import (
	"bytes"
	"os"
	"testing"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	. "lull/internal/testkit"
)

func TestChecksumsAreMadeOnACopyAndOnlyIfAsked(t *testing.T) {
	for _, asked := range []bool{false, true} {
		fds := Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK, 0))
		cable, peer, card := Must(NewCable(os.NewFile(uintptr(fds[0]), "cable"), (*buffer.View).Release)), os.NewFile(uintptr(fds[1]), "peer"), new(Card)
		if asked {
			cable.MakeChecksums()
		}
		card.Plug(cable)
		from, to := Address(Gateway), Address(Guest)
		frame := Segment(from, to, &header.TCPFields{SrcPort: 1, DstPort: 2})
		pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(frame)})
		card.send(false, pkt, pkt)
		card.probe(connection{from, to, 3, 4}, &shutWindow{seq: 5, ack: 6})
		for range 3 {
			got := make([]byte, len(frame))
			Must(peer.Read(got))
			segment := header.TCP(header.IPv4(got[header.EthernetMinimumSize:]).Payload())
			Equal(t, segment.IsChecksumValid(from, to, checksum.Checksum(segment.Payload(), 0), 1), asked)
		}
		Equal(t, bytes.Equal(pkt.ToView().AsSlice(), frame), true)
		pkt.DecRef()
		cable.Close()
		OK(t, peer.Close())
	}
}
