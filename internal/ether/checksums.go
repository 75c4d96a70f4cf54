package ether

import (
	"cmp"

	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// MakeChecksums is for a peer that checks them. It comes before the cable is plugged in.
func (c *Cable) MakeChecksums() { c.checksums = true }

// addSummedPacket adds a copy, since the stack may still be reading the packet's own bytes.
func (b *batch) addSummedPacket(pkt *stack.PacketBuffer) {
	frame := pkt.ToView()
	b.copies = append(b.copies, frame)
	setChecksum(frame.AsSlice()[header.EthernetMinimumSize:])
	b.addPart(frame.AsSlice())
	b.endFrame()
}

func (b *batch) releaseCopies() {
	for _, frame := range b.copies {
		frame.Release()
	}
	clear(b.copies)
	b.copies = b.copies[:0]
}

// setChecksum makes TCP's or UDP's. netstack always makes those of IP and ICMP. It never splits a
// segment, and a datagram that it splits has either its checksum or the zero that means none.
func setChecksum(packet header.IPv4) {
	if packet.More() || packet.FragmentOffset() != 0 {
		return
	}
	data, protocol := packet.Payload(), packet.TransportProtocol()
	sum := func() uint16 {
		return ^checksum.Checksum(data, header.PseudoHeaderChecksum(protocol, packet.SourceAddress(), packet.DestinationAddress(), uint16(len(data))))
	}
	switch protocol {
	case header.TCPProtocolNumber:
		header.TCP(data).SetChecksum(0)
		header.TCP(data).SetChecksum(sum())
	case header.UDPProtocolNumber:
		header.UDP(data).SetChecksum(0)
		header.UDP(data).SetChecksum(cmp.Or(sum(), 0xffff))
	}
}
