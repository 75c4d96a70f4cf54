package policy

import (
	"net/netip"
	"strings"
)

// zone is a range of addresses that is not the public internet.
type zone struct {
	netip.Prefix
	kind zoneKind
}

type zoneKind int

const (
	public zoneKind = iota
	private
	// linkLocal has the clouds' metadata services, which hand out the host's credentials.
	linkLocal
	loopback
	// unusable addresses are no one machine's, or mean the host itself to a dialer.
	unusable
)

// zones is searched in order.
var zones = func() (all []zone) {
	for _, group := range []struct {
		kind     zoneKind
		prefixes string
	}{
		{loopback, "127.0.0.0/8 ::1/128"},
		// After the two ranges come the metadata services of Azure, Alibaba, Oracle, AWS and Google.
		{linkLocal, "169.254.0.0/16 fe80::/10 168.63.129.16/32 100.100.100.200/32 192.0.0.192/32 fd00:ec2::/32 fd20:ce::254/128"},
		{private, "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 fc00::/7 fec0::/10 64:ff9b:1::/48"},
		// The last two are tunnels, whose addresses hide IPv4 ones.
		{unusable, "0.0.0.0/8 224.0.0.0/3 ::/96 ff00::/8 2001::/32 2002::/16"},
	} {
		for prefix := range strings.FieldsSeq(group.prefixes) {
			all = append(all, zone{netip.MustParsePrefix(prefix), group.kind})
		}
	}
	return all
}()

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// Canonical returns the address that a packet to addr would reach.
func Canonical(addr netip.Addr) netip.Addr {
	if addr = addr.Unmap().WithZone(""); nat64.Contains(addr) {
		return netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr
}

func zoneOf(addr netip.Addr) zone {
	addr = Canonical(addr)
	for _, z := range zones {
		if z.Contains(addr) {
			return z
		}
	}
	return zone{}
}

// Public reports whether an address is on the public internet.
func Public(addr netip.Addr) bool { return zoneOf(addr).kind == public }
