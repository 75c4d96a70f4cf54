package gateway

import (
	"net"
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"lull/api"
	"lull/internal/policy"
	"lull/internal/splice"
)

// serveTCP answers a SYN from the guest, and returns when the connection is over.
func (n *Network) serveTCP(req *tcp.ForwarderRequest) {
	to := destinationOf(req.ID())
	release := n.outbound.take()
	if release == nil {
		n.Log.add(api.Verdict{Protocol: "tcp", Reason: errTooManyConnections.Error()})
		req.Complete(true)
		return
	}
	defer release()
	f, finish := n.track()
	defer finish()
	serve, peer := n.serveDNSStream, "the resolver"
	if to != resolverAddress {
		config := n.config.Load()
		var outside net.Conn
		r := n.findRoute(f, config, "tcp", to)
		peer = r.hostPort()
		if serve, outside = n.open(f, config, r); outside != nil {
			defer func() {
				if f.Err() != nil {
					splice.Abort(outside)
				}
			}()
		}
	}
	if serve == nil {
		req.Complete(true)
		return
	}
	queue := new(waiter.Queue)
	endpoint, err := req.CreateEndpoint(queue)
	if req.Complete(err != nil); err != nil {
		f.end()
		return
	}
	c := n.newConn(f, endpoint, queue, n.work.Outbound(peer))
	go serve(c)
	c.outlive()
}

// open returns what will serve a connection, or nil to refuse it. Unless the gateway must read
// the requests, it dials first, so that the guest's connect fails as the host's did.
func (n *Network) open(f *flow, config *Config, r *route) (serve func(*Conn), outside net.Conn) {
	credentials := config.credentialsFor(r.name, r.port)
	// In plain HTTP each request can name another site at the same address. And proxies want it
	// as requests, and refuse a tunnel to port 80.
	plain := r.port == 80 && r.name != "" && r.name != api.HostName && (!r.verdict.Broad || r.via != nil)
	inspected := r.verdict.Access == policy.ReadOnly || len(credentials) > 0 || plain
	if r.open() {
		n.bind(f, func(now *Config) bool {
			return n.rejudge(now, r).Access >= r.verdict.Access && keepsCredentials(credentials, now.credentialsFor(r.name, r.port), inspected)
		})
		if r.err = f.Err(); r.err == nil && !inspected {
			dialed := n.work.AwaitAnswer(r.hostPort())
			outside, r.err = n.dial(f, r)
			dialed()
		}
	}
	n.Log.add(r.entry(r.verdict, r.err))
	switch {
	case !r.open():
		return nil, nil
	case inspected:
		return func(c *Conn) { n.inspect(c, r) }, nil
	case r.name == api.HostName:
		return func(c *Conn) { splice.Join(c, outside) }, outside
	}
	return func(c *Conn) { splice.Join(&claimChecked{Conn: c, route: r}, outside) }, outside
}

// keepsCredentials reports whether a connection can go on with another set of credentials.
// One that is not read can take none, and one that is signed in must not outlast its grant.
func keepsCredentials(before, now []policy.Credential, inspected bool) bool {
	for _, old := range before {
		if !slices.ContainsFunc(now, func(c policy.Credential) bool { return c.Placeholder == old.Placeholder }) {
			return false
		}
	}
	return inspected || len(now) == 0
}
