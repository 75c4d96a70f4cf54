package ether

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	. "lull/internal/testkit"
)

type end struct {
	*stack.Stack
	cable  *Cable
	frames atomic.Int32 // that have arrived
}

// newEnd has a socket with room for one large frame, and a TCP that never sends twice in
// the time of a test. So a lost frame, or a lost word of a window, fails the test.
func newEnd(t *testing.T, fd int, own netip.Addr) *end {
	OK(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 40<<10))
	e, card := &end{Stack: stack.New(stack.Options{
		NetworkProtocols: []stack.NetworkProtocolFactory{ipv4.NewProtocol}, TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})}, new(Card)
	_ = e.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPMinRTOOption(time.Minute)))
	_ = e.CreateNIC(1, card)
	_ = e.AddProtocolAddress(1, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: Address(own).WithPrefix()}, stack.AddressProperties{})
	e.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: 1}})
	e.cable = Must(NewCable(os.NewFile(uintptr(fd), "cable"), func(frame *buffer.View) {
		e.frames.Add(1)
		card.Deliver(frame)
	}))
	card.Plug(e.cable)
	e.cable.Release()
	t.Cleanup(func() {
		e.cable.Close()
		e.Destroy()
	})
	return e
}

func newPair(t *testing.T) (guest, gateway *end, connect func() (client, server net.Conn)) {
	fds := Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK, 0))
	guest, gateway = newEnd(t, fds[0], Guest), newEnd(t, fds[1], Gateway)
	at := tcpip.FullAddress{Addr: Address(Gateway), Port: 80}
	listener := Must(gonet.ListenTCP(gateway.Stack, at, ipv4.ProtocolNumber))
	return guest, gateway, func() (client, server net.Conn) {
		client, server = Must(gonet.DialTCP(guest.Stack, at, ipv4.ProtocolNumber)), Must(listener.Accept())
		for _, conn := range []net.Conn{client, server} {
			OK(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
		}
		return client, server
	}
}

func TestStreamsNeverWaitForARetransmission(t *testing.T) {
	_, _, connect := newPair(t)
	random, data := rand.New(rand.NewPCG(1, 2)), make([]byte, 8<<20)
	Must(rand.NewChaCha8([32]byte{}).Read(data))
	for range 12 {
		client, server := connect()
		writeSize := []int{100, 16406, 1 << 20}[random.IntN(3)]
		go func() {
			_, _ = io.CopyBuffer(struct{ io.Writer }{server}, struct{ io.Reader }{bytes.NewReader(data)}, make([]byte, writeSize))
			_ = server.Close()
		}()
		// As TLS does: a record's header, and then its body.
		var got bytes.Buffer
		for err := error(nil); err == nil; {
			if _, err = io.CopyN(&got, client, []int64{5, 16401}[random.IntN(2)]); random.IntN(40) == 0 {
				time.Sleep(time.Millisecond)
			}
		}
		Equal(t, bytes.Equal(got.Bytes(), data), true)
	}
}

func TestAStalledConnectionFallsSilent(t *testing.T) {
	guest, gateway, connect := newPair(t)
	for range 50 {
		_, server := connect()
		go func() { _, _ = server.Write(make([]byte, 4<<20)) }()
	}
	count := func() int32 { return guest.frames.Load() + gateway.frames.Load() }
	for tries, before := 0, int32(-1); count() != before; tries++ {
		Equal(t, tries < 10, true)
		before = count()
		time.Sleep(2 * lastProbe)
	}
}

func TestAnAnswerCarriesTheAcknowledgement(t *testing.T) {
	guest, gateway, connect := newPair(t)
	client, server := connect()
	go func() { _, _ = io.Copy(server, server) }()
	const exchanges = 1000
	for range exchanges {
		Must(client.Write([]byte("x")))
		Must(client.Read(make([]byte, 1)))
	}
	Equal(t, guest.frames.Load()+gateway.frames.Load() < 3*exchanges, true)
}

func TestNothingArrivesOnAHeldCable(t *testing.T) {
	_, gateway, connect := newPair(t)
	client, server := connect()
	gateway.cable.Hold()
	before := gateway.frames.Load()
	Must(client.Write([]byte("x")))
	time.Sleep(20 * time.Millisecond)
	Equal(t, gateway.frames.Load(), before)
	gateway.cable.Release()
	Must(server.Read(make([]byte, 1)))
}
