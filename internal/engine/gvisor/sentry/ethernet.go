package sentry

import (
	"context"
	"fmt"
	"os"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/fd"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/socket/netstack"
	"gvisor.dev/gvisor/pkg/state"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"lull/internal/ether"
)

// eth0 is the guest's one network card, and its cable to the gateway. gVisor's own card
// drops what does not fit in the socket, which at this MTU is most of a window.
var eth0 struct {
	card  *card
	cable *ether.Cable
}

// card is saved with the kernel, and plugs itself into the new cable as it is loaded.
type card struct{ ether.Card }

func newCable(socket *os.File) error {
	own, err := fd.NewFromFile(socket)
	if err != nil {
		return err
	}
	eth0.cable, err = ether.NewCable(os.NewFile(uintptr(own.Release()), "ethernet"), func(frame *buffer.View) { eth0.card.Deliver(frame) })
	return err
}

func (c *card) plugIn() {
	c.Own, c.Peer, eth0.card = ether.GuestMAC, ether.GatewayMAC, c
	c.Plug(eth0.cable)
}

// addCard gives a fresh kernel its card. gVisor is about to replace the table of routes, so
// finish must be called once the kernel runs.
func addCard(k *kernel.Kernel) (finish func(), err error) {
	// gVisor gives the first number to the loopback.
	const id = 2
	s, c := k.RootNetworkNamespace().Stack().(*netstack.Stack).Stack, new(card)
	c.plugIn()
	ether.RetryOften(s)
	// A card of this kind is saved whole, with its addresses and routes.
	failure := s.CreateNICWithOptions(id, c, stack.NICOptions{Name: "eth0", Kind: "tun"})
	address := tcpip.AddressWithPrefix{Address: ether.Address(ether.Guest), PrefixLen: ether.Subnet.Bits()}
	if failure == nil {
		failure = s.AddProtocolAddress(id, tcpip.ProtocolAddress{Protocol: header.IPv4ProtocolNumber, AddressWithPrefix: address}, stack.AddressProperties{})
	}
	if failure != nil {
		return nil, fmt.Errorf("add the network card: %s", failure)
	}
	return func() {
		s.AddRoute(tcpip.Route{Destination: address.Subnet(), NIC: id})
		s.AddRoute(tcpip.Route{Destination: header.IPv4EmptySubnet, Gateway: ether.Address(ether.Gateway), NIC: id})
	}, nil
}

func init() { state.RegisterStruct((*card)(nil)) }

func (*card) StateTypeName() string { return "lull/sentry.card" }
func (*card) StateFields() []string { return []string{"Dispatcher"} }

func (c *card) StateSave(sink state.Sink) { sink.Save(0, &c.Dispatcher) }

func (c *card) StateLoad(_ context.Context, source state.Source) {
	source.Load(0, &c.Dispatcher)
	c.plugIn()
}
