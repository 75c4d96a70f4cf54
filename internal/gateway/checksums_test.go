package gateway

import (
	"bytes"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"

	"lull/api"
	"lull/internal/ether"
	. "lull/internal/testkit"
)

// checking fails a test in which any frame for the guest has a wrong checksum.
func checking(t testing.TB, deliver func(*buffer.View)) func(*buffer.View) {
	fragments := map[uint16][]byte{}
	return func(frame *buffer.View) {
		packet := header.IPv4(frame.AsSlice()[header.EthernetMinimumSize:])
		whole := packet.Payload()
		if packet.FragmentOffset() != 0 {
			whole = append(fragments[packet.ID()], whole...)
		}
		var pseudo uint16
		if protocol := packet.TransportProtocol(); protocol != header.ICMPv4ProtocolNumber {
			pseudo = header.PseudoHeaderChecksum(protocol, packet.SourceAddress(), packet.DestinationAddress(), uint16(len(whole)))
		}
		if packet.More() {
			fragments[packet.ID()] = bytes.Clone(whole)
		}
		if !packet.IsChecksumValid() || !packet.More() && checksum.Checksum(whole, pseudo) != 0xffff {
			t.Errorf("a wrong checksum in %.60x", []byte(packet))
		}
		deliver(frame)
	}
}

func TestPingsAndDatagramsOfAnySizeHaveChecksums(t *testing.T) {
	g := newInternet(t).newGuest(api.NetworkOpen)
	var queue waiter.Queue
	endpoint, _ := g.stack.NewEndpoint(header.ICMPv4ProtocolNumber, ipv4.ProtocolNumber, &queue)
	_ = endpoint.Connect(tcpip.FullAddress{Addr: ether.Address(ether.Gateway)})
	ping, datagrams := gonet.NewUDPConn(&queue, endpoint), Must(g.connect("udp", netip.AddrPortFrom(ether.Gateway, 9)))
	deadline, _ := g.ctx.Deadline()
	read := func(conn net.Conn) []byte {
		OK(t, conn.SetDeadline(deadline))
		got := make([]byte, 1<<16)
		return got[:Must(conn.Read(got))]
	}
	for _, size := range []int{0, 1, 1400, 65507} {
		data := make([]byte, size)
		Must(rand.NewChaCha8([32]byte{}).Read(data))
		Must(ping.Write(append([]byte{byte(header.ICMPv4Echo), 7: 0}, data...)))
		Equal(t, bytes.Equal(read(ping)[header.ICMPv4MinimumSize:], data), true)

		g.network.netstack().reply(stack.TransportEndpointID{
			LocalAddress: ether.Address(ether.Gateway), LocalPort: 9, RemotePort: uint16(datagrams.LocalAddr().(*net.UDPAddr).Port),
		}, data)
		Equal(t, bytes.Equal(read(datagrams), data), true)
	}
}
