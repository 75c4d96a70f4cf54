package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/ports"
	"lull/internal/settings"
	"lull/internal/store"
)

const maxPorts = 100

// forwards is what listens for one sandbox.
type forwards struct {
	mu     sync.Mutex
	open   map[store.Port]*ports.Forward
	errs   map[store.Port]error
	closed bool
	// release lets the host exit. It is set while a connection could wake the sandbox.
	release func()
}

func (m *Manager) newForward(s *sandbox, p store.Port) *ports.Forward {
	return ports.NewForward(ports.Guest{
		Admit: s.network.Admit,
		Dial:  func(ctx context.Context, port uint16) (io.ReadWriteCloser, error) { return m.dialPort(ctx, s, port) },
	}, p.Guest)
}

// syncPorts makes what listens match the record, trying again any port that was taken. opened
// is a listener for one that has just been added.
func (m *Manager) syncPorts(s *sandbox, opened map[store.Port]net.Listener) {
	f := &s.forwards
	f.mu.Lock()
	defer f.mu.Unlock()
	r := m.recordOf(s)
	if f.closed || r.State == api.Deleted {
		r.Ports = nil
	}
	for p, forward := range f.open {
		if !slices.Contains(r.Ports, p) {
			forward.Close()
			delete(f.open, p)
			delete(f.errs, p)
		}
	}
	for _, p := range r.Ports {
		if f.open == nil {
			f.open, f.errs = map[store.Port]*ports.Forward{}, map[store.Port]error{}
		}
		if f.open[p] == nil {
			f.open[p] = m.newForward(s, p)
		}
		listener := opened[p]
		if delete(opened, p); listener == nil && !f.open[p].Listening() {
			listener, _, f.errs[p] = ports.Listen(p.Host)
		}
		if listener != nil {
			f.open[p].Serve(listener)
			delete(f.errs, p)
		}
	}
	for _, listener := range opened {
		_ = listener.Close()
	}
	if len(r.Ports) > 0 {
		m.servePreviews()
	}
	if wakes := len(r.Ports) > 0 && lifecycle.Live(r.Origin); wakes && f.release == nil {
		f.release = m.Hold()
	} else if !wakes && f.release != nil {
		f.release()
		f.release = nil
	}
}

// closePorts is for good, or for as long as this host lives.
func (m *Manager) closePorts(s *sandbox) {
	s.forwards.mu.Lock()
	s.forwards.closed = true
	s.forwards.mu.Unlock()
	m.syncPorts(s, nil)
}

// AddPort listens on the host for a server in the sandbox, from now on. Adding a port that
// is there already succeeds.
func (m *Manager) AddPort(ref string, req api.PortRequest) (api.Port, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Port{}, err
	}
	p, err := checkPort(req)
	if err != nil {
		return api.Port{}, err
	}
	var listener net.Listener
	err = m.amend(s, "add a port to", func(r *store.Sandbox) error {
		if i := slices.IndexFunc(r.Ports, func(have store.Port) bool {
			return have == p || req.HostPort == nil && have.Guest == p.Guest && have.Host.Addr() == p.Host.Addr()
		}); i >= 0 {
			p = r.Ports[i]
			return nil
		} else if len(r.Ports) >= maxPorts {
			return invalid("a sandbox can have %d ports", maxPorts).WithHint("lull port ls %s", r.Name)
		}
		var port uint16
		if listener, port, err = ports.Listen(p.Host); err != nil && req.HostPort == nil {
			listener, port, err = ports.Listen(netip.AddrPortFrom(p.Host.Addr(), 0))
		}
		if err != nil {
			return cannotListen(p.Host, err).WithHint("let Lull choose: lull port add %s %d", r.Name, p.Guest)
		}
		p.Host = netip.AddrPortFrom(p.Host.Addr(), port)
		r.Ports = append(slices.Clone(r.Ports), p)
		return nil
	})
	opened := map[store.Port]net.Listener{}
	if listener != nil {
		opened[p] = listener
	}
	m.syncPorts(s, opened)
	return m.describePort(s, p), err
}

func cannotListen(at netip.AddrPort, err error) *api.Error {
	code := api.CodeInvalid
	if errors.Is(err, syscall.EADDRINUSE) {
		code = api.CodeExists
	}
	return api.Errorf(code, "cannot listen on %s: %v", at, err)
}

func checkPort(req api.PortRequest) (store.Port, error) {
	text := cmp.Or(req.Address, "localhost")
	addr, err := netip.ParseAddr(text)
	if text == "localhost" {
		addr, err = netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	hostPort := *cmp.Or(req.HostPort, &req.GuestPort)
	switch {
	case err != nil:
		return store.Port{}, invalid("%.60q is not an address", text).WithHint("use one of the host's, or 0.0.0.0 for all")
	case req.GuestPort < 1 || req.GuestPort > 65535 || hostPort < 0 || hostPort > 65535:
		return store.Port{}, invalid("a port is from 1 to 65535").WithHint("lull port add --help")
	}
	return store.Port{Host: netip.AddrPortFrom(addr.Unmap(), uint16(hostPort)), Guest: uint16(req.GuestPort)}, nil
}

// RemovePorts stops the forwards that have port as their port of the host or, if there are
// none, of the guest. It ends their connections.
func (m *Manager) RemovePorts(ref string, port int) ([]api.Port, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	var removed []api.Port
	err = m.amend(s, "remove a port from", func(r *store.Sandbox) error {
		named := func(p store.Port) bool { return int(p.Host.Port()) == port }
		if !slices.ContainsFunc(r.Ports, named) {
			named = func(p store.Port) bool { return int(p.Guest) == port }
		}
		for _, p := range r.Ports {
			if named(p) {
				removed = append(removed, plainPort(p))
			}
		}
		if r.Ports = slices.DeleteFunc(slices.Clone(r.Ports), named); removed == nil {
			return api.Errorf(api.CodeNotFound, "%s has no port %d", r.Name, port).WithHint("lull port ls %s", r.Name)
		}
		return nil
	})
	m.syncPorts(s, nil)
	return removed, err
}

// Ports lists a sandbox's ports.
func (m *Manager) Ports(ref string) ([]api.Port, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	return m.describePorts(s, m.recordOf(s)), nil
}

func (m *Manager) describePorts(s *sandbox, r store.Sandbox) []api.Port {
	all := []api.Port{}
	for _, p := range r.Ports {
		if r.State != api.Deleted {
			all = append(all, m.describePort(s, p))
		}
	}
	return all
}

func plainPort(p store.Port) api.Port {
	return api.Port{Address: p.Host.Addr().String(), HostPort: int(p.Host.Port()), GuestPort: int(p.Guest)}
}

func (m *Manager) describePort(s *sandbox, p store.Port) api.Port {
	v := plainPort(p)
	s.forwards.mu.Lock()
	forward, err := s.forwards.open[p], s.forwards.errs[p]
	s.forwards.mu.Unlock()
	m.previews.mu.Lock()
	previewErr := m.previews.err
	m.previews.mu.Unlock()
	if port := m.Settings.Int(settings.PreviewPort); port != 0 && previewErr == nil {
		v.Preview = ports.PreviewURL(m.recordOf(s).Name, v.GuestPort, port)
	}
	switch {
	case forward == nil:
		v.Error = "no host is running"
	case err != nil:
		v.Error = cannotListen(p.Host, err).Message
	case previewErr != nil:
		v.Error = fmt.Sprintf("no preview: %v; try: lull config set %s 0", previewErr, settings.PreviewPort)
	}
	return v
}
