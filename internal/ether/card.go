package ether

import (
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// Card is a stack.LinkEndpoint that carries IPv4 to one peer. Memory does not corrupt a
// frame, so it neither makes nor checks checksums. Its cable can make them.
type Card struct {
	Own, Peer tcpip.LinkAddress
	// Dispatcher is the stack's side of the card.
	Dispatcher stack.NetworkDispatcher

	cable   atomic.Pointer[Cable]
	acks    delayedAcks
	windows shutWindows
}

var _ stack.LinkEndpoint = (*Card)(nil)

// Plug sends the card's frames on cable or, if that is nil, nowhere.
func (c *Card) Plug(cable *Cable) { c.cable.Store(cable) }

// maxHeaders is the most that Ethernet, IPv4 and TCP put before the data.
const maxHeaders = header.EthernetMinimumSize + header.IPv4MaximumHeaderSize + header.TCPHeaderMaximumSize

// Deliver takes a frame that has arrived, and gives it to the stack.
func (c *Card) Deliver(frame *buffer.View) {
	data := frame.AsSlice()
	if len(data) < header.EthernetMinimumSize || header.Ethernet(data).Type() != header.IPv4ProtocolNumber {
		frame.Release()
		return
	}
	c.observe(data[header.EthernetMinimumSize:])
	var parts buffer.Buffer
	if len(data) > smallSegment {
		// As it parses, netstack copies the whole of the part that has the headers.
		_ = parts.Append(buffer.NewViewWithData(data[:maxHeaders]))
		frame.TrimFront(maxHeaders)
	}
	_ = parts.Append(frame)
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: parts})
	defer pkt.DecRef()
	c.ParseHeader(pkt)
	pkt.NetworkProtocolNumber, pkt.RXChecksumValidated = header.IPv4ProtocolNumber, true
	c.Dispatcher.DeliverNetworkPacket(header.IPv4ProtocolNumber, pkt)
}

// connection names one of TCP's.
type connection struct {
	near, far         tcpip.Address
	nearPort, farPort uint16
}

func (c *Card) observe(packet header.IPv4) {
	if packet.IsValid(len(packet)) && packet.TransportProtocol() == header.TCPProtocolNumber && len(packet.Payload()) >= header.TCPMinimumSize {
		segment := header.TCP(packet.Payload())
		from := connection{packet.DestinationAddress(), packet.SourceAddress(), segment.DestinationPort(), segment.SourcePort()}
		c.acks.arrived(from, segment)
		c.windows.arrived(from, segment, c)
	}
}

// WritePackets implements stack.LinkEndpoint.
func (c *Card) WritePackets(list stack.PacketBufferList) (int, tcpip.Error) {
	for _, pkt := range list.AsSlice() {
		if pkt.NetworkProtocolNumber == header.IPv4ProtocolNumber && !c.acks.holds(pkt, c) {
			// If other connections are owed an answer, this one has company.
			c.send(c.acks.unanswered.Load() >= 2 && pkt.Size() <= smallSegment, pkt)
		}
	}
	return list.Len(), nil
}

func (c *Card) send(more bool, packets ...*stack.PacketBuffer) {
	if cable := c.cable.Load(); cable != nil {
		cable.send(more, packets...)
	}
}

// AddHeader implements stack.LinkEndpoint.
func (c *Card) AddHeader(pkt *stack.PacketBuffer) {
	header.Ethernet(pkt.LinkHeader().Push(header.EthernetMinimumSize)).Encode(&header.EthernetFields{SrcAddr: c.Own, DstAddr: c.Peer, Type: pkt.NetworkProtocolNumber})
}

// ParseHeader implements stack.LinkEndpoint.
func (*Card) ParseHeader(pkt *stack.PacketBuffer) bool {
	_, ok := pkt.LinkHeader().Consume(header.EthernetMinimumSize)
	return ok
}

// Capabilities implements stack.LinkEndpoint.
func (*Card) Capabilities() stack.LinkEndpointCapabilities {
	return stack.CapabilityRXChecksumOffload | stack.CapabilityTXChecksumOffload | stack.CapabilitySaveRestore
}

// Attach implements stack.LinkEndpoint. A stack that has dropped the card ignores its frames.
func (c *Card) Attach(dispatcher stack.NetworkDispatcher) {
	if dispatcher != nil {
		c.Dispatcher = dispatcher
	}
}

// The rest of stack.LinkEndpoint.

func (c *Card) IsAttached() bool                      { return c.Dispatcher != nil }
func (c *Card) LinkAddress() tcpip.LinkAddress        { return c.Own }
func (*Card) MTU() uint32                             { return MTU }
func (*Card) MaxHeaderLength() uint16                 { return header.EthernetMinimumSize }
func (*Card) ARPHardwareType() header.ARPHardwareType { return header.ARPHardwareEther }
func (*Card) SetMTU(uint32)                           {}
func (*Card) SetLinkAddress(tcpip.LinkAddress)        {}
func (*Card) SetOnCloseAction(func())                 {}
func (*Card) Wait()                                   {}
func (*Card) Close()                                  {}
