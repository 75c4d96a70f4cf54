package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/buffer"

	"lull/internal/ether"
	"lull/internal/idle"
	"lull/internal/policy"
)

// Config is what a sandbox may reach, and with which secrets. It is not changed once given.
type Config struct {
	// Sandbox is the name to use in messages.
	Sandbox     string
	Policy      policy.Policy
	Credentials []policy.Credential
}

func (c *Config) credentialsFor(name string, port uint16) (found []policy.Credential) {
	for _, credential := range c.Credentials {
		if name != "" && credential.IsFor(name, port) {
			found = append(found, credential)
		}
	}
	return found
}

// Network is one sandbox's part of the gateway. It outlasts the sandbox's machines, so that
// connections can carry on after a wake. Until it is configured, it refuses everything.
type Network struct {
	gateway *Gateway
	// wake asks that the guest run, for data that is waiting at a port.
	wake func()
	work *idle.Tracker

	Log      *Log
	names    *names
	lookups  *lookups
	sessions tls.ClientSessionCache
	// upstream counts the connections that the gateway makes for requests that it reads.
	outbound, inbound, upstream, requests, wide allowance

	config atomic.Pointer[Config]
	// frozen is nil while the guest runs. Otherwise it is closed as the guest runs again.
	frozen atomic.Pointer[chan struct{}]
	stack  atomic.Pointer[netstack]
	// dialing counts the connections to the guest that it has not yet answered.
	dialing atomic.Int32

	mu     sync.Mutex
	given  *Config
	cut    bool
	cable  *ether.Cable
	flows  map[*flow]struct{}
	unsure bool // whether the guest may hold a connection that has no flow
}

// NewNetwork returns a network that keeps its files in dir, and tells work of its traffic.
// It costs little until it is used.
func (g *Gateway) NewNetwork(dir string, wake func(), work *idle.Tracker) *Network {
	n := &Network{gateway: g, wake: wake, work: work, Log: newLog(dir), names: newNames(dir), lookups: newLookups(), flows: map[*flow]struct{}{}, unsure: true}
	n.sessions, n.requests.limit, n.wide.limit = tls.NewLRUClientSessionCache(32), maxRequests, maxWide
	for _, a := range []*allowance{&n.outbound, &n.inbound, &n.upstream} {
		a.limit, a.shared = maxConnections, &g.spare
	}
	n.Configure(Config{})
	n.Freeze()
	return n
}

// Configure applies at once, and ends the connections that config would not have made so.
func (n *Network) Configure(config Config) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.given = &config
	n.apply()
}

// Cut ends every connection and refuses new ones, or stops doing so.
func (n *Network) Cut(cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cut != cut {
		n.cut = cut
		n.apply()
	}
}

func (n *Network) apply() {
	config := n.given
	if n.cut {
		config = &Config{Sandbox: config.Sandbox}
	}
	n.config.Store(config)
	for f := range n.flows {
		if n.cut || f.holds != nil && !f.holds(config) {
			f.end()
		}
	}
}

// Plug connects a machine's Ethernet, and takes the socket. Frames flow from Thaw. They have
// checksums only if asked, for a guest that checks them.
func (n *Network) Plug(socket *os.File, checksums bool) error {
	cable, err := ether.NewCable(socket, n.deliver)
	if err != nil {
		return errors.Join(err, socket.Close())
	}
	if checksums {
		cable.MakeChecksums()
	}
	if n.swapCable(cable); n.stack.Load() != nil {
		n.netstack().promptAll()
	}
	return nil
}

// Unplug is for a machine that has gone. Its connections wait for the next.
func (n *Network) Unplug() {
	n.Freeze()
	n.swapCable(nil)
	n.dropIdleStack()
}

func (n *Network) swapCable(cable *ether.Cable) {
	n.mu.Lock()
	old := n.cable
	if n.cable = cable; n.stack.Load() != nil {
		n.stack.Load().card.Plug(cable)
	}
	n.mu.Unlock()
	if old != nil {
		old.Close()
	}
}

// Freeze comes before the guest is frozen. From then on the gateway hears nothing from it,
// so nothing is acknowledged that a save might not hold.
func (n *Network) Freeze() {
	n.frozen.CompareAndSwap(nil, new(make(chan struct{})))
	if cable := n.currentCable(); cable != nil {
		cable.Hold()
	}
	if n.dialing.Load() > 0 {
		n.wake()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unsure = n.unsure || len(n.flows) > 0
}

// Thaw comes once the guest runs.
func (n *Network) Thaw() {
	if cable := n.currentCable(); cable != nil {
		cable.Release()
	}
	if thawed := n.frozen.Swap(nil); thawed != nil {
		close(*thawed)
	}
}

func (n *Network) currentCable() *ether.Cable {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cable
}

// Reset is for a sandbox whose programs have ended. It ends their connections.
func (n *Network) Reset() {
	n.mu.Lock()
	for f := range n.flows {
		f.end()
	}
	n.unsure = false
	n.mu.Unlock()
	n.Log.Flush()
}

// Lose is Reset for a guest that comes back from another time, with the connections that it had then.
func (n *Network) Lose() {
	n.Reset()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unsure = true
}

// Unsure reports, once, whether the guest may hold connections that the gateway has lost:
// those of an earlier host, or those that ended while it dozed. Probe them.
func (n *Network) Unsure() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	unsure := n.unsure
	n.unsure = false
	return unsure
}

// Probe makes the guest speak up on one of its connections. If the gateway has lost that,
// it answers with a reset, and the program that waits on it hears at once.
func (n *Network) Probe(guest, remote netip.AddrPort) {
	if guest.Addr().Unmap() == ether.Guest && remote.Addr().Unmap().Is4() && remote.Addr().Unmap() != ether.Guest {
		n.netstack().probe(guest.Port(), remote)
	}
}

func (n *Network) deliver(frame *buffer.View) { n.netstack().deliver(frame) }

// netstack makes the stack at its first use, which many a wake never gets to.
func (n *Network) netstack() *netstack {
	if s := n.stack.Load(); s != nil {
		return s
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stack.Load() == nil {
		s := n.newStack()
		s.card.Plug(n.cable)
		n.stack.Store(s)
	}
	return n.stack.Load()
}

func (n *Network) dropIdleStack() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cable == nil && len(n.flows) == 0 {
		if s := n.stack.Swap(nil); s != nil {
			go s.Destroy()
		}
	}
}

// flow is one connection, from its first packet until its memory is free.
type flow struct {
	context.Context
	end context.CancelFunc
	// holds reports whether it may go on under a new configuration.
	holds func(*Config) bool
}

// track begins a flow. The caller calls finish.
func (n *Network) track() (f *flow, finish func()) {
	f = new(flow)
	f.Context, f.end = context.WithCancel(context.Background())
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.flows[f] = struct{}{}; n.cut {
		f.end()
	}
	return f, func() {
		f.end()
		n.mu.Lock()
		delete(n.flows, f)
		n.mu.Unlock()
		n.dropIdleStack()
	}
}

// bind makes a flow depend on the configuration, which may have changed since it was judged.
func (n *Network) bind(f *flow, holds func(*Config) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if f.holds = holds; !holds(n.config.Load()) {
		f.end()
	}
}
