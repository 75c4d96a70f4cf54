package gateway

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"lull/internal/ether"
	"lull/internal/idle"
)

// A connection has narrow buffers, which bound what a sandbox can make the host hold. A few
// that move more than bulk get wide ones.
const (
	narrowBuffer = 160 << 10
	wideBuffer   = 4 << 20
	bulk         = 1 << 20
	maxWide      = 8
)

// longAgo is a deadline that ends the calls in progress.
var longAgo = time.Unix(1, 0)

// Conn is a TCP connection with the guest. What is written while the guest is frozen waits
// until it runs.
type Conn struct {
	*gonet.TCPConn
	network  *Network
	endpoint tcpip.Endpoint
	flow     *flow
	// wakes says whether data is worth waking the guest for.
	wakes    bool
	exchange *idle.Exchange

	moved   atomic.Int64
	closing context.Context
	close   context.CancelFunc
	// gone is closed when TCP has finished with it.
	gone chan struct{}

	mu     sync.Mutex
	narrow func() // gives back its wide buffers
}

func (n *Network) newConn(f *flow, endpoint tcpip.Endpoint, queue *waiter.Queue, exchange *idle.Exchange) *Conn {
	c := &Conn{TCPConn: gonet.NewTCPConn(queue, endpoint), exchange: exchange, network: n, endpoint: endpoint, flow: f, gone: make(chan struct{})}
	c.closing, c.close = context.WithCancel(f)
	// Setting the sizes also keeps netstack from growing them.
	c.setBuffers(narrowBuffer)
	hungUp := sync.OnceFunc(func() { close(c.gone) })
	queue.EventRegister(new(waiter.NewFunctionEntry(waiter.EventHUp, func(waiter.EventMask) { hungUp() })))
	if endpoint.Readiness(waiter.EventHUp) != 0 {
		hungUp()
	}
	return c
}

func (c *Conn) setBuffers(size int64) {
	c.endpoint.SocketOptions().SetReceiveBufferSize(size, true)
	c.endpoint.SocketOptions().SetSendBufferSize(size, true)
}

// outlive returns once the connection is closed and holds no more memory. It resets one whose
// flow is ended.
func (c *Conn) outlive() {
	<-c.closing.Done()
	c.exchange.Close()
	if c.awaitGuest(c.flow, false) == nil {
		_ = c.TCPConn.Close()
		if c.endpoint.Readiness(waiter.EventHUp) == 0 {
			select {
			case <-c.gone:
			case <-c.flow.Done():
			}
		}
	}
	c.endpoint.Abort()
	_ = c.TCPConn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.narrow != nil {
		c.narrow()
	}
	c.narrow = func() {}
}

func (c *Conn) awaitGuest(ctx context.Context, wake bool) error {
	if thawed := c.network.frozen.Load(); thawed != nil {
		if wake {
			c.network.wake()
		}
		select {
		case <-*thawed:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return net.ErrClosed
	}
	return nil
}

// count widens the buffers at each further bulk of data, until that succeeds.
func (c *Conn) count(n int) {
	if moved := c.moved.Add(int64(n)); moved/bulk == (moved-int64(n))/bulk {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.narrow == nil {
		if c.narrow = c.network.wide.take(); c.narrow != nil {
			c.setBuffers(wideBuffer)
		}
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if c.flow.Err() != nil {
		return 0, net.ErrClosed
	}
	c.count(n)
	c.exchange.FromGuest(p[:n])
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.exchange.ToGuest(p)
	if err := c.awaitGuest(c.closing, c.wakes); err != nil {
		return 0, err
	}
	c.count(len(p))
	return c.TCPConn.Write(p)
}

// CloseWrite tells the guest that no more is coming.
func (c *Conn) CloseWrite() error {
	c.exchange.EndToGuest()
	if err := c.awaitGuest(c.closing, false); err != nil {
		return err
	}
	return c.TCPConn.CloseWrite()
}

// Close does not wait. What was written still arrives.
func (c *Conn) Close() error {
	c.close()
	return c.SetDeadline(longAgo)
}

// Abort resets the connection.
func (c *Conn) Abort() { c.flow.end() }

// Admit counts a connection to one of the sandbox's ports, until release is called. It
// returns nil if there are too many.
func (n *Network) Admit() (release func()) { return n.inbound.take() }

// DialGuest connects to a port at the guest's address. It wakes a guest that is frozen
// meanwhile, as data for the connection later does. If nothing listens there, the error is ECONNREFUSED.
func (n *Network) DialGuest(ctx context.Context, port uint16) (*Conn, error) {
	if n.currentCable() == nil && n.frozen.Load() == nil {
		// It runs, and has no network.
		return nil, syscall.ECONNREFUSED
	}
	f, finish := n.track()
	queue := new(waiter.Queue)
	n.dialing.Add(1)
	defer n.dialing.Add(-1)
	if n.frozen.Load() != nil {
		n.wake()
	}
	endpoint, err := n.netstack().dial(ctx, f, queue, port)
	if err != nil {
		finish()
		return nil, err
	}
	c := n.newConn(f, endpoint, queue, n.work.Inbound(port))
	c.wakes = true
	go func() {
		defer finish()
		c.outlive()
	}()
	return c, nil
}

func (s *netstack) dial(ctx context.Context, f *flow, queue *waiter.Queue, port uint16) (tcpip.Endpoint, error) {
	endpoint, failure := s.NewEndpoint(tcp.ProtocolNumber, ipv4.ProtocolNumber, queue)
	if failure != nil {
		return nil, errors.New(failure.String())
	}
	// Ports go round in turn, since the guest remembers each for a minute.
	const firstPort = 1024
	for range 4 * maxConnections {
		own := tcpip.FullAddress{Addr: ether.Address(ether.Gateway), Port: uint16(firstPort + s.lastPort.Add(1)%(1<<16-firstPort))}
		if failure = endpoint.Bind(own); failure == nil {
			break
		}
	}
	entry, answered := waiter.NewChannelEntry(waiter.WritableEvents)
	queue.EventRegister(&entry)
	defer queue.EventUnregister(&entry)
	if failure == nil {
		failure = endpoint.Connect(tcpip.FullAddress{Addr: ether.Address(ether.Guest), Port: port})
	}
	if _, started := failure.(*tcpip.ErrConnectStarted); started {
		select {
		case <-answered:
			failure = endpoint.LastError()
		case <-ctx.Done():
			failure = new(tcpip.ErrTimeout)
		case <-f.Done():
			failure = new(tcpip.ErrAborted)
		}
	}
	if failure == nil {
		return endpoint, nil
	}
	endpoint.Close()
	if _, refused := failure.(*tcpip.ErrConnectionRefused); refused {
		return nil, syscall.ECONNREFUSED
	}
	return nil, errors.New(failure.String())
}
