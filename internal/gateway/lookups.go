package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"lull/api"
)

const (
	// A sandbox may ask the gateway queryRate questions a second, of which lookupRate may go
	// on to the host's resolver. Each may come in a burst of twice that.
	queryRate  = 2000
	lookupRate = 100

	lookupTimeout = 10 * time.Second
	// proxiedTimeout is for a name that the upstream proxy may know when the host does not.
	proxiedTimeout = 2 * time.Second
	keepAnswer     = 30 * time.Second
	keepFailure    = 2 * time.Second
	maxAnswers     = 1024
)

var errTooManyLookups = fmt.Errorf("over the limit of %d lookups a second", lookupRate)

// lookups paces one sandbox's use of the host's resolver, and keeps the answers for a while.
type lookups struct {
	queries, onward *rate.Limiter

	mu      sync.Mutex
	answers map[string]*answer
}

type answer struct {
	ready   chan struct{}
	addrs   []netip.Addr
	err     error
	expires time.Time // guarded by lookups.mu; zero until it is ready
}

func newLookups() *lookups {
	return &lookups{queries: rate.NewLimiter(queryRate, 2*queryRate), onward: rate.NewLimiter(lookupRate, 2*lookupRate), answers: map[string]*answer{}}
}

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// resolve returns the addresses of a name that is allowed. The caller must not change them.
func (n *Network) resolve(ctx context.Context, name string, proxied bool) ([]netip.Addr, error) {
	if name == api.HostName {
		return loopbacks, nil
	}
	l := n.lookups
	l.mu.Lock()
	a := l.answers[name]
	if a == nil || !a.expires.IsZero() && time.Now().After(a.expires) {
		if !l.onward.Allow() {
			l.mu.Unlock()
			return nil, errTooManyLookups
		}
		if len(l.answers) >= maxAnswers {
			clear(l.answers)
		}
		a = &answer{ready: make(chan struct{})}
		l.answers[name] = a
		go l.fill(a, n.gateway.outside.Resolver, name, proxied)
	}
	l.mu.Unlock()
	select {
	case <-a.ready:
		return a.addrs, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (l *lookups) fill(a *answer, resolver Resolver, name string, proxied bool) {
	timeout := lookupTimeout
	if proxied {
		timeout = proxiedTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	addrs, err := lookUp(ctx, resolver, name)
	keep := keepAnswer
	if err != nil && !proxied {
		keep = keepFailure
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a.addrs, a.err, a.expires = addrs, err, time.Now().Add(keep)
	close(a.ready)
}

func lookUp(ctx context.Context, resolver Resolver, name string) ([]netip.Addr, error) {
	addrs, err := resolver.LookupNetIP(ctx, "ip", name)
	if err == nil && len(addrs) == 0 {
		err = &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	}
	addrs = slices.Clone(addrs)
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	return addrs, err
}

// Resolve returns what a name resolves to on the host now, or nothing.
func (g *Gateway) Resolve(ctx context.Context, name string) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, proxiedTimeout)
	defer cancel()
	addrs, _ := lookUp(ctx, g.outside.Resolver, name)
	return addrs
}

func isNotFound(err error) bool {
	dns, ok := errors.AsType[*net.DNSError](err)
	return ok && dns.IsNotFound
}
