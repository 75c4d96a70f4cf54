// Package policy decides what a sandbox may reach. It does no I/O.
package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"lull/api"
)

// Rule picks out destinations. Rules are comparable, and their text is kept in stores.
type Rule struct {
	// name is a host's name, "*.NAME" for all under NAME, or "*" for everything. It is
	// empty if the rule is about addresses.
	name      string
	addresses netip.Prefix
	low, high uint16
}

const (
	everything = "*"
	hostAlias  = "host"
	maxName    = 253
	lastPort   = 65535
)

// Parse reads a rule as people type it. An error is an api.Error.
func Parse(text string) (Rule, error) {
	r, err := parse(strings.ToLower(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))))
	if err != nil {
		return Rule{}, api.Errorf(api.CodeInvalid, "%.80q is not a destination: %v", text, err).
			WithHint("write example.com, '*.example.com:443', 10.0.0.0/8, 10.1.2.3:5432 or host:8080")
	}
	return r, nil
}

// MustParse is Parse for a rule of Lull's own.
func MustParse(text string) Rule {
	r, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return r
}

func parse(text string) (r Rule, err error) {
	r.low, r.high = 1, lastPort
	if scheme, rest, isURL := strings.Cut(text, "://"); isURL {
		if text = strings.TrimSuffix(rest, "/"); strings.ContainsAny(text, "/?#@") {
			return r, errors.New("a rule is about a whole host, so leave out the path and the user")
		}
		if port := map[string]uint16{"http": 80, "https": 443, "ssh": 22}[scheme]; port != 0 {
			r.low, r.high = port, port
		}
	}
	host, ports, hasPorts := text, "", false
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		var closed bool
		if host, ports, closed = strings.Cut(inner, "]"); !closed || !strings.Contains(host, ":") {
			return r, errors.New("brackets go round an IPv6 address")
		}
		if ports, hasPorts = strings.CutPrefix(ports, ":"); !hasPorts && ports != "" {
			return r, errors.New("only a port can follow the brackets")
		}
	} else if strings.Count(text, ":") == 1 {
		if host, ports, hasPorts = strings.Cut(text, ":"); host == "" {
			host = everything
		}
	}
	if hasPorts {
		if r.low, r.high, err = parsePorts(ports); err != nil {
			return r, err
		}
	}
	if strings.ContainsAny(host, "/:") || strings.Trim(host, "0123456789.") == "" && host != "" {
		r.addresses, err = parseAddresses(host)
		return r, err
	}
	r.name = strings.TrimSuffix(host, ".")
	switch {
	case r.name == hostAlias || r.name == api.HostName:
		r.name = api.HostName
	case r.name == "localhost":
		return r, errors.New("in a sandbox, localhost is the sandbox; the host's loopback is host:PORT")
	case r.name != everything && !ValidName(strings.TrimPrefix(r.name, "*.")):
		return r, errors.New("a name has only ASCII letters, digits, - and _ between its dots, after any *. at its start")
	}
	return r, nil
}

func parsePorts(text string) (low, high uint16, err error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	from, err1 := strconv.ParseUint(first, 10, 16)
	to, err2 := strconv.ParseUint(last, 10, 16)
	if err1 != nil || err2 != nil || from == 0 || from > to {
		return 0, 0, errors.New("a port is from 1 to 65535, and a range is LOW-HIGH")
	}
	return uint16(from), uint16(to), nil
}

func parseAddresses(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil && addr.Zone() == "" {
		prefix, err = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), nil
	}
	if err != nil || prefix.Addr().Is4In6() {
		return prefix, errors.New("it is no address or CIDR, and a name has no path")
	}
	return prefix.Masked(), nil
}

// ValidName reports whether name is a lower-case host name that no resolver would take
// for an address.
func ValidName(name string) bool {
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > 63 || strings.Trim(last, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	isNumber := strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
	return len(name) <= maxName && !isNumber && name[0] != '-'
}

func (r Rule) String() string {
	host, ports := r.name, ""
	switch {
	case r.low == r.high:
		ports = fmt.Sprint(":", r.low)
	case !r.AnyPort():
		ports = fmt.Sprintf(":%d-%d", r.low, r.high)
	}
	switch {
	case host == api.HostName:
		host = hostAlias
	case r.addresses.IsSingleIP():
		host = r.addresses.Addr().String()
	case host == "":
		host = r.addresses.String()
	}
	if r.addresses.Addr().Is6() && ports != "" {
		host = "[" + host + "]"
	}
	return host + ports
}

// MarshalText implements encoding.TextMarshaler.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}

// Name returns the name or the wildcard, or nothing for a rule about addresses.
func (r Rule) Name() string { return r.name }

// Exact reports whether the rule names one host.
func (r Rule) Exact() bool { return r.name != "" && r.name[0] != '*' }

// Port returns the lowest of its ports.
func (r Rule) Port() uint16 { return r.low }

// AnyPort reports whether the rule names no port.
func (r Rule) AnyPort() bool { return r.low == 1 && r.high == lastPort }

// AtPort returns the rule for one port alone.
func (r Rule) AtPort(port uint16) Rule {
	r.low, r.high = port, port
	return r
}

// Covers reports whether r picks out all that other does.
func (r Rule) Covers(other Rule) bool {
	return r.low <= other.low && other.high <= r.high && r.coversHosts(other)
}

func (r Rule) coversHosts(other Rule) bool {
	switch {
	case r.name == everything:
		return true
	case r.name == "":
		return other.name == "" && r.addresses.Bits() <= other.addresses.Bits() && r.addresses.Contains(other.addresses.Addr())
	case r.Exact():
		return r.name == other.name
	}
	return strings.HasSuffix(other.name, r.name[1:])
}

// Matches reports whether the rule picks out a valid name at a port.
func (r Rule) Matches(name string, port uint16) bool { return r.Covers(named(name, port)) }

func named(name string, port uint16) Rule { return Rule{name: name, low: port, high: port} }

func addressed(addr netip.Addr, port uint16) Rule {
	return Rule{addresses: netip.PrefixFrom(addr, addr.BitLen()), low: port, high: port}
}

// Texts returns each rule's text. It never returns nil.
func Texts(rules []Rule) []string {
	texts := make([]string, len(rules))
	for i, r := range rules {
		texts[i] = r.String()
	}
	return texts
}
