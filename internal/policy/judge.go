package policy

import (
	"cmp"
	"net/netip"
	"slices"

	"lull/api"
)

// Policy is all that decides what one sandbox may reach.
type Policy struct {
	Rules
	Models     []Rule
	Registries []Registry
}

// Access is how much of a destination is open.
type Access int

// The levels.
const (
	Refused  Access = iota
	ReadOnly        // only the HTTP requests that Verdict.Reads passes
	Full
)

// Verdict is a decision, and its reason.
type Verdict struct {
	Access Access
	Reason string
	// Fix is a rule that would give full access, or the zero Rule if none would.
	Fix Rule
	// Broad means that the name, if there is one, is not why it is open.
	Broad bool
}

func refuse(reason string, fix Rule) Verdict { return Verdict{Reason: reason, Fix: fix} }

// denial returns the refusal of a rule that denies target, unless a narrower one allows it.
func (p *Policy) denial(target Rule, skip func(Rule) bool) (Verdict, bool) {
	for _, deny := range p.Deny {
		if deny.Covers(target) && (skip == nil || !skip(deny)) &&
			!slices.ContainsFunc(p.Allow, func(allow Rule) bool { return allow.Covers(target) && deny.Covers(allow) }) {
			return refuse("denied by the rule "+deny.String(), target), true
		}
	}
	return Verdict{}, false
}

func (p *Policy) allowance(wanted func(Rule) bool) (Verdict, bool) {
	i := slices.IndexFunc(p.Allow, wanted)
	if i < 0 {
		return Verdict{}, false
	}
	return Verdict{Access: Full, Reason: "allowed by the rule " + p.Allow[i].String(), Broad: p.Allow[i].name == everything || p.Allow[i].name == ""}, true
}

// ReadOnlyHosts returns what the mode opens for reading.
func (p *Policy) ReadOnlyHosts() (hosts []Rule) {
	if p.Mode != api.NetworkStandard && p.Mode != api.NetworkOpen {
		return nil
	}
	for _, r := range p.Registries {
		hosts = append(hosts, r.Host)
	}
	return append(hosts, github...)
}

func (p *Policy) reading(target Rule) (Verdict, bool) {
	reads := slices.ContainsFunc(p.ReadOnlyHosts(), func(r Rule) bool { return r.Covers(target) })
	return Verdict{Access: ReadOnly, Reason: "open for reading", Fix: target}, reads
}

// judge decides by a name alone, or by an address as if it were public.
func (p *Policy) judge(target Rule) Verdict {
	if v, denied := p.denial(target, nil); denied {
		return v
	}
	if target.name == api.HostName {
		// No wildcard stands for the host.
		names := func(r Rule) bool { return r.Exact() && r.Covers(target) }
		if v, allowed := p.allowance(names); allowed {
			return v
		} else if v, _ := p.reading(target); slices.ContainsFunc(p.ReadOnlyHosts(), names) {
			return v
		}
		return refuse("the host's ports are closed", target)
	}
	if p.Mode == api.NetworkOpen {
		return Verdict{Access: Full, Reason: "the network is open", Broad: true}
	}
	if v, allowed := p.allowance(func(r Rule) bool { return r.Covers(target) }); allowed {
		return v
	}
	if p.Mode != api.NetworkNone && p.Mode != "" && slices.ContainsFunc(p.Models, func(r Rule) bool { return r.Covers(target) }) {
		return Verdict{Access: Full, Reason: "a model's host"}
	}
	if v, reads := p.reading(target); reads {
		return v
	}
	return refuse("not allowed under "+string(cmp.Or(p.Mode, api.NetworkNone)), target)
}

// Name judges a valid name at a port, wherever it may lead.
func (p *Policy) Name(name string, port uint16) Verdict { return p.judge(named(name, port)) }

// Reaches reports whether some of a rule's names are open at its first port.
func (p *Policy) Reaches(r Rule) bool {
	r = r.AtPort(r.low)
	return p.judge(r).Access != Refused || slices.ContainsFunc(p.Allow, func(allow Rule) bool { return r.Covers(allow.AtPort(r.low)) })
}

// Lookup judges whether a valid name may be resolved, which it may if any port of it is open.
func (p *Policy) Lookup(name string) Verdict {
	if name == api.HostName {
		// It tells nothing and asks nobody, and a refusal can then name the port.
		return Verdict{Access: Full, Reason: "the name of the host"}
	}
	target, ports := named(name, 443), []uint16{1}
	// What is open can begin only where a rule does, or where a denial ends.
	for _, r := range slices.Concat(p.Allow, p.Deny, p.Models, p.ReadOnlyHosts()) {
		if r.coversHosts(target) {
			ports = append(ports, r.low, min(r.high, lastPort-1)+1)
		}
	}
	usual := p.judge(target)
	for i := 0; usual.Access == Refused && i < len(ports); i++ {
		if v := p.Name(name, ports[i]); v.Access != Refused {
			return v
		}
	}
	if whole := (Rule{name: name, low: 1, high: lastPort}); usual.Access == Refused {
		if after, _ := p.With(Change{Allow: []Rule{whole}}); (&Policy{Rules: after}).judge(target).Access == Full {
			usual.Fix = whole
		}
	}
	return usual
}

// Destination is where a connection would go.
type Destination struct {
	// Name is what resolved to Address, or empty if the guest gave the address itself.
	Name    string
	Address netip.Addr
	Port    uint16
	// Own says that Address is one of the host's.
	Own bool
}

// Address judges a connection.
func (p *Policy) Address(d Destination) Verdict {
	addr, z := Canonical(d.Address), zoneOf(d.Address)
	at := addressed(addr, d.Port)
	target := at
	if d.Name != "" {
		target = named(d.Name, d.Port)
	}
	v := p.judge(target)
	if z.kind == unusable {
		return refuse("not an address that can be reached", Rule{})
	} else if v.Access == Refused || d.Name == api.HostName {
		return v
	}
	// A denial of everything has been weighed against the name.
	if refusal, denied := p.denial(at, func(r Rule) bool { return r.name != "" }); denied {
		return refusal
	}
	if z.kind == public && !d.Own {
		return v
	}

	// A rule names an address that is not public only from within its zone.
	within, refusal := z.Bits(), refuse("a private address", target)
	switch {
	case z.kind == loopback:
		refusal = refuse("the host's loopback", at)
		if host := p.Name(api.HostName, d.Port); host.Access == Full && addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
			return v
		}
	case d.Own:
		within, refusal = addr.BitLen(), refuse("the host's own address", at)
	case z.kind == linkLocal:
		refusal = refuse("a link-local address", at)
	case slices.ContainsFunc(p.Allow, func(r Rule) bool { return r.Covers(target) && slices.Contains(p.Private[r], d.Address) }):
		return v
	}
	if _, named := p.allowance(func(r Rule) bool { return r.name == "" && r.Covers(at) && r.addresses.Bits() >= within }); named {
		return v
	}
	// The host's own package managers go there.
	if mirror, reads := p.reading(target); reads && z.kind != linkLocal {
		mirror.Fix = refusal.Fix
		return mirror
	}
	return refusal
}

// Claim judges the name that a guest gives inside a connection that v opened, in a TLS hello
// or a Host header. One address may serve many sites.
func (p *Policy) Claim(v Verdict, name string, port uint16) Verdict {
	if v.Broad {
		refusal, _ := p.denial(named(name, port), func(r Rule) bool { return r.name == everything })
		return cmp.Or(refusal, v)
	}
	claimed := p.Name(name, port)
	if claimed.Access == ReadOnly {
		return refuse("open only for reading, by its own name", claimed.Fix)
	}
	return claimed
}
