// Package gateway is each sandbox's only network: a TCP/IP stack at the far end of its
// Ethernet. No packet passes through. The gateway ends each connection, judges it, and makes
// one of its own from the host. docs/network.md has the behaviour.
package gateway

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// What one sandbox may take. docs/network.md states each.
const (
	// maxConnections holds for each direction. assured of them are granted even when the
	// host's share of descriptors is spent.
	maxConnections = 1024
	assured        = 16
	// maxRequests bounds the HTTP requests that the gateway is reading for a sandbox.
	maxRequests = 512
)

// Gateway is what the sandboxes of one host share.
type Gateway struct {
	outside   Outside
	authority authority
	inspector func() *inspector
	// spare is how many more descriptors all the sandboxes may hold.
	spare atomic.Int64
}

// New returns a gateway that keeps its certificate authority in a file.
func New(authorityFile string, outside Outside) *Gateway {
	g := &Gateway{outside: outside, authority: authority{file: authorityFile}}
	g.inspector = sync.OnceValue(g.newInspector)
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files)
	g.spare.Store(int64(min(files.Cur, 1<<20) / 2))
	return g
}

// allowance counts one sandbox's hold on something that is limited.
type allowance struct {
	limit int64
	used  atomic.Int64
	// shared, if set, is drawn on too.
	shared *atomic.Int64
}

// take returns nil if the limit is reached.
func (a *allowance) take() (release func()) {
	used, spare := a.used.Add(1), int64(0)
	if a.shared != nil {
		spare = a.shared.Add(-1)
	}
	release = sync.OnceFunc(func() {
		if a.used.Add(-1); a.shared != nil {
			a.shared.Add(1)
		}
	})
	if used > a.limit || used > assured && spare < 0 {
		release()
		return nil
	}
	return release
}
