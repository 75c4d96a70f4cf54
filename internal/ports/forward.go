// Package ports listens on the host for the servers in sandboxes: on a port for each forward,
// and on one more for all the HTTP previews.
package ports

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"lull/internal/splice"
)

// Guest is a sandbox, as a forward needs it.
type Guest struct {
	// Admit counts a connection until release is called, and returns nil if there are too many.
	Admit func() (release func())
	// Dial connects to a server in the sandbox, waking it if need be.
	Dial func(ctx context.Context, port uint16) (io.ReadWriteCloser, error)
}

// Forward leads to one port of one sandbox.
type Forward struct {
	guest Guest
	port  uint16
	// life ends with the forward, and ends its connections.
	life      context.Context
	end       context.CancelFunc
	listener  net.Listener
	transport func() *http.Transport
}

// NewForward returns a forward that only previews can reach, until it is told to Serve.
func NewForward(guest Guest, port uint16) *Forward {
	f := &Forward{guest: guest, port: port}
	f.life, f.end = context.WithCancel(context.Background())
	f.transport = sync.OnceValue(f.newTransport)
	return f
}

// Listen listens at an address. Port 0 is any that is free, from below the range that the
// system lends to connections, so that it is still free for the next host.
func Listen(at netip.AddrPort) (listener net.Listener, port uint16, err error) {
	network := "tcp"
	if at.Addr().Is4() {
		// Go would take 0.0.0.0 for IPv6's addresses too.
		network = "tcp4"
	}
	for range 100 {
		if port = at.Port(); port == 0 {
			port = 20000 + rand.N[uint16](10000)
		}
		listener, err = net.Listen(network, netip.AddrPortFrom(at.Addr(), port).String())
		if at.Port() != 0 || !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return listener, port, err
}

// acceptPause is the wait after a failure, which is for want of descriptors or memory.
const acceptPause = 100 * time.Millisecond

// Serve takes listener, and does not wait.
func (f *Forward) Serve(listener net.Listener) {
	f.listener = listener
	go func() {
		for {
			client, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(acceptPause)
			} else if release := f.guest.Admit(); release == nil {
				splice.Abort(client)
			} else {
				go f.carry(client, release)
			}
		}
	}()
}

func (f *Forward) carry(client net.Conn, release func()) {
	defer release()
	server, err := f.guest.Dial(f.life, f.port)
	if err != nil {
		splice.Abort(client)
		return
	}
	defer context.AfterFunc(f.life, func() {
		splice.Abort(client)
		splice.Abort(server)
	})()
	splice.Join(client, server)
}

// Listening reports whether Serve has been called.
func (f *Forward) Listening() bool { return f.listener != nil }

// Close frees the port, and ends the connections.
func (f *Forward) Close() {
	if f.end(); f.listener != nil {
		_ = f.listener.Close()
	}
}
