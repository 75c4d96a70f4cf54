package gateway

import (
	"context"
	"net"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"lull/api"
	"lull/internal/idle"
	"lull/internal/policy"
)

const (
	// udpIdle ends a flow that has carried nothing either way.
	udpIdle = 30 * time.Second
	// udpBacklog is how many bytes wait while a flow is judged.
	udpBacklog = 64 << 10
)

// udpFlow is the datagrams between one port of the guest and one destination.
type udpFlow struct {
	mu sync.Mutex
	// These are nil until it is judged.
	conn     net.Conn
	exchange *idle.Exchange

	waiting [][]byte
	size    int
}

// serveUDP takes a datagram from the guest, and does not wait. If it returns false, the guest
// hears that the port is closed.
func (n *Network) serveUDP(s *netstack, id stack.TransportEndpointID, pkt *stack.PacketBuffer) bool {
	to, data := destinationOf(id), pkt.Data().AsRange().ToSlice()
	if to == resolverAddress {
		n.serveDNSPacket(data, func(answer []byte) { s.reply(id, answer) })
		return true
	}
	if found, ok := s.udp.Load(id); ok {
		found.(*udpFlow).send(data)
		return true
	}
	// What can be refused with no lookup is refused here, so that the guest is told.
	config, name := n.config.Load(), n.names.at(to.Addr())
	if name == "" || config.Policy.Name(name, to.Port()).Access == policy.Refused {
		if r := n.findRoute(context.Background(), config, "udp", to); !r.open() {
			n.Log.add(r.entry(r.verdict, nil))
			return false
		}
	}
	release := n.outbound.take()
	if release == nil {
		n.Log.add(api.Verdict{Protocol: "udp", Reason: errTooManyConnections.Error()})
		return false
	}
	u := new(udpFlow)
	u.send(data)
	s.udp.Store(id, u)
	go func() {
		defer release()
		defer s.udp.Delete(id)
		n.carryUDP(s, id, u)
	}()
	return true
}

func (u *udpFlow) send(data []byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.conn != nil {
		// A full buffer must not hold up the guest's other traffic for long.
		_, _ = u.conn.SetWriteDeadline(time.Now().Add(10*time.Millisecond)), u.conn.SetReadDeadline(time.Now().Add(udpIdle))
		_, _ = u.conn.Write(data)
		u.exchange.FromGuest(data)
	} else if u.size += len(data) + header.UDPMinimumSize; u.size <= udpBacklog {
		u.waiting = append(u.waiting, data)
	}
}

// judgeUDP narrows a verdict for a protocol whose requests cannot be read.
func judgeUDP(config *Config, r *route, v policy.Verdict) policy.Verdict {
	switch {
	case v.Access == policy.ReadOnly:
		return policy.Verdict{Reason: "open for reading, over TCP alone"}
	case v.Access == policy.Full && r.port == 443 && (!v.Broad || len(config.credentialsFor(r.name, r.port)) > 0):
		return policy.Verdict{Reason: "QUIC cannot be read; programs fall back on TCP"}
	}
	return v
}

func (n *Network) carryUDP(s *netstack, id stack.TransportEndpointID, u *udpFlow) {
	f, finish := n.track()
	defer finish()
	config := n.config.Load()
	r := n.findRoute(f, config, "udp", destinationOf(id))
	var conn net.Conn
	if r.verdict = judgeUDP(config, r, r.verdict); r.open() {
		n.bind(f, func(now *Config) bool { return judgeUDP(now, r, n.rejudge(now, r)).Access == policy.Full })
		conn, r.err = n.dial(f, r)
	}
	if n.Log.add(r.entry(r.verdict, r.err)); !r.open() {
		return
	}
	context.AfterFunc(f, func() { _ = conn.Close() })
	exchange := n.work.Datagrams()
	u.mu.Lock()
	for _, data := range u.waiting {
		_, _ = conn.Write(data)
	}
	u.conn, u.exchange, u.waiting = conn, exchange, nil
	u.mu.Unlock()
	for data := make([]byte, header.UDPMaximumPacketSize); conn.SetReadDeadline(time.Now().Add(udpIdle)) == nil; {
		size, err := conn.Read(data)
		if err != nil {
			return
		} else if n.frozen.Load() == nil {
			exchange.ToGuest(data[:size])
			s.reply(id, data[:size])
		}
	}
}
