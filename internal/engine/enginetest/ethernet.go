package enginetest

import (
	"bytes"
	"fmt"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"

	"lull/internal/ether"
	"lull/internal/testkit"
)

// reflect sends the guest's next datagram back to it, and returns the data.
func (s *Sandbox) reflect() []byte {
	s.Helper()
	socket := testkit.Must(s.Machine.Ethernet(s.ctx))
	defer func() { _ = socket.Close() }()
	s.ok(socket.SetDeadline(time.Now().Add(10 * time.Second)))
	frame := make([]byte, 1<<17)
	size, err := socket.Read(frame)
	s.ok(err)
	link, packet := header.Ethernet(frame), header.IPv4(frame[header.EthernetMinimumSize:size])
	testkit.Equal(s, link.SourceAddress()+link.DestinationAddress(), ether.GuestMAC+ether.GatewayMAC)
	testkit.Equal(s, packet.SourceAddress(), ether.Address(ether.Guest))
	// No checksum changes when two of its words change places.
	swap := func(pair []byte) {
		first := bytes.Clone(pair[:len(pair)/2])
		copy(pair[copy(pair, pair[len(first):]):], first)
	}
	swap(link[:12])
	swap(packet[12:20])
	swap(packet.Payload()[:4])
	testkit.Must(socket.Write(frame[:size]))
	return header.UDP(packet.Payload()).Payload()
}

var ethernetCases = map[string]func(*Sandbox){
	"frames as large as the MTU pass both ways, after a wake too": func(s *Sandbox) {
		s.Boot()
		p := s.python()
		p.expect("u = socket.socket(type=socket.SOCK_DGRAM)", "None")
		for range 3 {
			for _, size := range []int{1, ether.MTU - header.IPv4MinimumSize - header.UDPMinimumSize} {
				p.expect(fmt.Sprintf("u.sendto(b'x' * %d, ('198.51.100.1', 9))", size), fmt.Sprint(size))
				testkit.Equal(s, len(s.reflect()), size)
				p.expect("len(u.recv(70000))", fmt.Sprint(size))
			}
			s.Hibernate()
			s.Wake()
		}
	},
}
