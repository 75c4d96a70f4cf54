package guest

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// resolve finds a host's addresses, of which there is at least one. PID 1 has no
// resolver of its own, so a name that is not in /etc/hosts is left to the image's.
func (g *guest) resolve(st *link.Stream, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	hosts, _ := readSmallFile("/etc/hosts")
	addrs := addressesIn(string(hosts), func(name string) bool { return strings.EqualFold(name, host) })
	if len(addrs) == 0 && !strings.HasPrefix(host, "-") {
		addrs = addressesIn(g.outputOf(st, "getent", "ahosts", host), func(string) bool { return true })
	}
	if len(addrs) == 0 {
		return nil, fmt.Errorf("the sandbox cannot resolve %.255q: %w", host, unix.EHOSTUNREACH)
	}
	return addrs, nil
}

// addressesIn reads lines of an address and its names, and returns each address that
// has a wanted name, once.
func addressesIn(hosts string, wanted func(name string) bool) (addrs []netip.Addr) {
	for line := range strings.Lines(hosts) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 && slices.ContainsFunc(fields[1:], wanted) {
			if addr, err := netip.ParseAddr(fields[0]); err == nil && !slices.Contains(addrs, addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

// outputOf runs a program, and returns the start of what it writes: nothing if it cannot run.
func (g *guest) outputOf(st *link.Stream, argv ...string) string {
	cmd := &link.Command{Argv: argv}
	l, group, err := g.prepare(cmd)
	if err != nil {
		return ""
	}
	c, io, err := l.run(g.children, group, cmd, false)
	if err != nil {
		return ""
	}
	var output strings.Builder
	io.pump(func(kind link.Kind, data []byte) {
		if kind == link.KindStdout && output.Len() < link.MaxMessage {
			output.Write(data)
		}
	}, false)
	g.supervise(st, c, io, group, 0)
	io.finish()
	return output.String()
}
