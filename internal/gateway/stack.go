package gateway

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"lull/internal/ether"
)

const nic = 1

// netstack answers for every address that the guest sends to.
type netstack struct {
	*stack.Stack
	card ether.Card
	// lastPort is the source port of the latest connection to the guest.
	lastPort atomic.Uint32
	// udp holds a *udpFlow for each stack.TransportEndpointID.
	udp sync.Map
}

func (n *Network) newStack() *netstack {
	s := &netstack{card: ether.Card{Own: ether.GatewayMAC, Peer: ether.GuestMAC}}
	s.Stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	s.lastPort.Store(s.InsecureRNG().Uint32())
	ether.RetryOften(s.Stack)
	// None of these can fail on a new stack.
	for _, option := range []tcpip.SettableTransportProtocolOption{
		new(tcpip.TCPSACKEnabled(true)),
		// With this, the handshake leaves room for a wide window. Nothing here tunes it.
		new(tcpip.TCPModerateReceiveBufferOption(true)),
		&tcpip.TCPReceiveBufferSizeRangeOption{Min: narrowBuffer, Default: narrowBuffer, Max: wideBuffer},
		&tcpip.TCPSendBufferSizeRangeOption{Min: narrowBuffer, Default: narrowBuffer, Max: wideBuffer},
		// No packet is delayed on this link, so a closed connection need not be remembered.
		new(tcpip.TCPTimeWaitTimeoutOption(time.Millisecond)),
	} {
		_ = s.SetTransportProtocolOption(tcp.ProtocolNumber, option)
	}
	_ = s.CreateNIC(nic, &s.card)
	own := tcpip.AddressWithPrefix{Address: ether.Address(ether.Gateway), PrefixLen: ether.Subnet.Bits()}
	_ = s.AddProtocolAddress(nic, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: own}, stack.AddressProperties{})
	_, _ = s.SetPromiscuousMode(nic, true), s.SetSpoofing(nic, true)
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	forwarder := tcp.NewForwarder(s.Stack, narrowBuffer, 2*maxConnections, n.serveTCP)
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, func(id stack.TransportEndpointID, pkt *stack.PacketBuffer) bool {
		// A prompt whose connection has just ended must not open another.
		return header.TCP(pkt.TransportHeader().Slice()).Flags() == promptFlags || forwarder.HandlePacket(id, pkt)
	})
	s.SetTransportProtocolHandler(udp.ProtocolNumber, func(id stack.TransportEndpointID, pkt *stack.PacketBuffer) bool {
		return n.serveUDP(s, id, pkt)
	})
	return s
}

// deliver passes only the guest's own TCP and UDP, and pings of the gateway. The stack would
// answer a ping for any address, and so say that all can be reached.
func (s *netstack) deliver(frame *buffer.View) {
	packet := header.IPv4(frame.AsSlice()[min(frame.Size(), header.EthernetMinimumSize):])
	if len(packet) >= header.IPv4MinimumSize && packet.SourceAddress() == ether.Address(ether.Guest) {
		protocol := packet.TransportProtocol()
		if protocol == tcp.ProtocolNumber || protocol == udp.ProtocolNumber || packet.DestinationAddress() == ether.Address(ether.Gateway) {
			s.card.Deliver(frame)
			return
		}
	}
	frame.Release()
}

func destinationOf(id stack.TransportEndpointID) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4(id.LocalAddress.As4()), id.LocalPort)
}

// probe sends a SYN, to which an open connection answers with an ACK (RFC 5961).
func (s *netstack) probe(guestPort uint16, remote netip.AddrPort) {
	segment := header.TCP(make([]byte, header.TCPMinimumSize))
	segment.Encode(&header.TCPFields{SrcPort: remote.Port(), DstPort: guestPort, DataOffset: header.TCPMinimumSize, Flags: header.TCPFlagSyn})
	s.send(remote.Addr().Unmap(), tcp.ProtocolNumber, segment, segment.SetChecksum)
}

const promptFlags = header.TCPFlagSyn | header.TCPFlagPsh

// promptAll has each open connection send the guest an ACK, by giving it a SYN with data. A
// restored gVisor has no timers running, and sends again what was lost only once it hears something.
func (s *netstack) promptAll() {
	for _, registered := range s.RegisteredEndpoints() {
		endpoint, ok := registered.(*tcp.Endpoint)
		if !ok {
			continue
		}
		switch endpoint.EndpointState() {
		case tcp.StateEstablished, tcp.StateFinWait1, tcp.StateFinWait2, tcp.StateCloseWait, tcp.StateClosing, tcp.StateLastAck:
			id := endpoint.Info().(*stack.TransportEndpointInfo).ID
			s.card.Deliver(buffer.NewViewWithData(ether.Segment(id.RemoteAddress, id.LocalAddress, &header.TCPFields{SrcPort: id.RemotePort, DstPort: id.LocalPort, Flags: promptFlags})))
		}
	}
}

// reply sends a datagram to the guest.
func (s *netstack) reply(id stack.TransportEndpointID, data []byte) {
	datagram := header.UDP(append(make([]byte, header.UDPMinimumSize, header.UDPMinimumSize+len(data)), data...))
	datagram.Encode(&header.UDPFields{SrcPort: id.LocalPort, DstPort: id.RemotePort, Length: uint16(len(datagram))})
	s.send(destinationOf(id).Addr(), udp.ProtocolNumber, datagram, datagram.SetChecksum)
}

// send sends a packet to the guest that no endpoint stands behind.
func (s *netstack) send(from netip.Addr, protocol tcpip.TransportProtocolNumber, data []byte, setChecksum func(uint16)) {
	route, err := s.FindRoute(nic, ether.Address(from), ether.Address(ether.Guest), ipv4.ProtocolNumber, false)
	if err != nil {
		return
	}
	defer route.Release()
	setChecksum(^checksum.Checksum(data, route.PseudoHeaderChecksum(protocol, uint16(len(data)))))
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{ReserveHeaderBytes: int(route.MaxHeaderLength()), Payload: buffer.MakeWithData(data)})
	defer pkt.DecRef()
	_ = route.WritePacket(stack.NetworkHeaderParams{Protocol: protocol, TTL: route.DefaultTTL()}, pkt)
}
