package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"

	"lull/api"
	"lull/internal/policy"
)

// route is a judged way to where the guest asked to go.
type route struct {
	protocol string
	// name is empty if the guest gave an address of its own.
	name string
	port uint16
	// addrs are those that were judged. There are none if only the proxy knows the name.
	addrs   []netip.Addr
	via     *url.URL
	verdict policy.Verdict
	// err is why a route that is allowed cannot be taken.
	err error
}

func (r *route) host() string {
	if r.name != "" {
		return r.name
	}
	return r.addrs[0].String()
}

func (r *route) hostPort() string { return net.JoinHostPort(r.host(), fmt.Sprint(r.port)) }

func (r *route) open() bool { return r.verdict.Access != policy.Refused && r.err == nil }

// maxAddresses bounds the tries for one connection.
const maxAddresses = 6

// findRoute judges a destination, resolving its name only if that is allowed.
func (n *Network) findRoute(ctx context.Context, config *Config, protocol string, to netip.AddrPort) *route {
	r := &route{protocol: protocol, port: to.Port(), addrs: []netip.Addr{to.Addr()}}
	if r.name = n.names.at(to.Addr()); r.name != "" {
		if r.addrs, r.verdict = nil, config.Policy.Name(r.name, r.port); r.verdict.Access == policy.Refused {
			return r
		}
	} else if isOurs(to.Addr()) {
		r.verdict.Reason = "no name has this address"
		return r
	}
	if protocol == "tcp" {
		r.via = n.gateway.proxyFor(r.host(), r.port)
	}
	if r.name != "" {
		if r.addrs, r.err = n.resolve(ctx, r.name, r.via != nil); r.via != nil && !errors.Is(r.err, errTooManyLookups) {
			r.err = nil
		}
	}
	all := r.addrs
	if len(all) == 0 {
		return r
	}
	verdicts := make([]policy.Verdict, len(all))
	for i, addr := range all {
		verdicts[i] = n.judge(config, r, addr)
	}
	// The host's own programs reach a private database with no proxy.
	if r.port != 80 && r.port != 443 && !policy.Public(all[0]) {
		r.via = nil
	}
	byAccess := func(a, b policy.Verdict) int { return cmp.Compare(a.Access, b.Access) }
	if r.verdict = slices.MaxFunc(verdicts, byAccess); r.via != nil {
		// A proxy picks among the addresses for itself.
		r.verdict = slices.MinFunc(verdicts, byAccess)
	}
	r.addrs = nil
	for i, addr := range all {
		if verdicts[i].Access == r.verdict.Access && len(r.addrs) < maxAddresses {
			r.addrs = append(r.addrs, addr)
		}
	}
	return r
}

func (n *Network) judge(config *Config, r *route, addr netip.Addr) policy.Verdict {
	return config.Policy.Address(policy.Destination{Name: r.name, Address: addr, Port: r.port, Own: n.gateway.outside.Own(addr)})
}

// rejudge returns the narrowest verdict that a route would get now.
func (n *Network) rejudge(config *Config, r *route) policy.Verdict {
	if len(r.addrs) == 0 {
		return config.Policy.Name(r.name, r.port)
	}
	v := n.judge(config, r, r.addrs[0])
	for _, addr := range r.addrs[1:] {
		if other := n.judge(config, r, addr); other.Access < v.Access {
			v = other
		}
	}
	return v
}

func (g *Gateway) proxyFor(host string, port uint16) *url.URL {
	target := &url.URL{Scheme: "https", Host: net.JoinHostPort(host, fmt.Sprint(port))}
	if port == 80 {
		target.Scheme = "http"
	}
	if via, err := g.outside.Proxy(target); err == nil && host != api.HostName {
		return via
	}
	return nil
}

// dial connects to an address that was judged, or has the upstream proxy connect.
func (n *Network) dial(ctx context.Context, r *route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.via != nil {
		return n.gateway.outside.tunnel(ctx, r.via, r.hostPort())
	}
	return n.gateway.outside.dialAny(ctx, r.protocol, r.addrs, r.port)
}

// entry returns the log's account of a verdict on the route, and of what then failed.
func (r *route) entry(v policy.Verdict, err error) api.Verdict {
	e := api.Verdict{Allowed: v.Access != policy.Refused, Protocol: r.protocol, Name: r.name, Port: int(r.port), Reason: v.Reason}
	if len(r.addrs) > 0 {
		e.Address = r.addrs[0].String()
	}
	if !e.Allowed && v.Fix != (policy.Rule{}) {
		e.Rule = v.Fix.String()
	}
	if err != nil {
		e.Error = brief(err)
	}
	return e
}

// brief leaves out the addresses that package net adds, which would make each entry differ.
func brief(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.Err
	} else if op, ok := err.(*net.OpError); ok { //nolint:errorlint // what wraps one has more to say
		err = op.Err
	}
	return fmt.Sprintf("%.300s", err)
}

var errTooManyConnections = fmt.Errorf("over the limit of %d connections, or the host's for all sandboxes", maxConnections)
