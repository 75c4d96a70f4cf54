// Package ether is the Ethernet between a sandbox and its gateway: the addresses that both
// know, and a network card for gVisor's netstack that carries frames on a packet socket.
//
// Saved sandboxes hold these addresses, so they never change.
package ether

import (
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// MTU is the largest packet. The link leads only to memory, so larger is cheaper.
const MTU = 65520

// Every sandbox has the same addresses, on a link of its own. They are from the range that
// RFC 2544 keeps for tests, so that they hide no network that a user has.
var (
	Subnet  = netip.MustParsePrefix("198.18.0.0/24")
	Gateway = netip.MustParseAddr("198.18.0.1")
	Guest   = netip.MustParseAddr("198.18.0.2")
)

// The two cards' addresses.
const (
	GatewayMAC tcpip.LinkAddress = "\x02LULL\x01"
	GuestMAC   tcpip.LinkAddress = "\x02LULL\x02"
)

// Address converts an address for netstack.
func Address(addr netip.Addr) tcpip.Address { return tcpip.AddrFrom4(addr.As4()) }

// RetryOften suits a stack to a peer that may be frozen for minutes and then answer at
// once: it sends again every second, for ten minutes, where TCP would back off.
func RetryOften(s *stack.Stack) {
	// These fail only for values out of range.
	_ = s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPMaxRTOOption(time.Second)))
	_ = s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPMaxRetriesOption(600)))
}
