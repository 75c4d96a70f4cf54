package manager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/link"
	"lull/internal/ports"
	"lull/internal/settings"
)

// What a connection to one of a sandbox's ports does.

// maxHold is how long a connection waits for a sandbox that its user has paused.
const maxHold = 2 * time.Minute

var errPausedByUser = errors.New("its user has paused it")

// forTraffic wakes a sandbox that dozes. It never starts one, or undoes a user's pause.
func (m *Manager) forTraffic() *operation {
	return &operation{key: "traffic", cause: byHost(api.ReasonTraffic), work: func(op *operation) error {
		switch r := op.current(); {
		case !lifecycle.Live(r.State):
			return lifecycle.Refusal("connect to", r.Name, r.State)
		case r.PausedByUser:
			return errPausedByUser
		}
		if err := op.apply(api.Start, false); err != nil {
			return err
		}
		op.startFlight(api.Waking)
		return op.ensureSession()
	}}
}

func (m *Manager) wakeForTraffic(s *sandbox) {
	if m.recordOf(s).State != api.Running {
		m.submit(s, m.forTraffic())
	}
}

// awaitRunning holds a connection until the sandbox runs.
func (m *Manager) awaitRunning(ctx context.Context, s *sandbox) (*link.Session, error) {
	session, err := m.reach(ctx, s, m.forTraffic())
	for errors.Is(err, errPausedByUser) {
		if _, err = m.Wait(ctx, s.id, []api.State{api.Running, api.Stopped}); err == nil {
			session, err = m.reach(ctx, s, m.forTraffic())
		} else if r := m.recordOf(s); r.PausedByUser {
			err = lifecycle.Refusal("connect to", r.Name, r.State)
		}
	}
	return session, err
}

// dialPort goes by the Ethernet, which is quicker. A server that is bound to the guest's
// loopback is not there, and PID 1 connects to it instead.
func (m *Manager) dialPort(ctx context.Context, s *sandbox, port uint16) (_ io.ReadWriteCloser, err error) {
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	if m.recordOf(s).State != api.Running {
		if _, err := m.awaitRunning(ctx, s); err != nil {
			return nil, err
		}
	}
	conn, err := s.network.DialGuest(ctx, port)
	if err == nil {
		return conn, nil
	} else if !errors.Is(err, syscall.ECONNREFUSED) {
		return nil, err
	}
	session, err := m.awaitRunning(ctx, s)
	if err != nil {
		return nil, err
	}
	tunnel, err := session.Dial(ctx, link.Dial{Port: int(port)})
	if name := m.recordOf(s).Name; err != nil {
		return nil, api.Errorf(api.CodeRefused, "no server in %s answers on port %d", name, port).WithHint("lull ps %s", name)
	}
	return wakingTunnel{tunnel, func() { m.wakeForTraffic(s) }}, nil
}

// wakingTunnel is a connection through the link whose data wakes the sandbox.
type wakingTunnel struct {
	*link.Tunnel
	wake func()
}

func (t wakingTunnel) Write(p []byte) (int, error) {
	t.wake()
	return t.Tunnel.Write(p)
}

// previews is the one listener for every sandbox's preview addresses.
type previews struct {
	mu   sync.Mutex
	port int // 0 unless it listens
	stop func()
	err  error
}

// servePreviews listens at the port in the settings, choosing and keeping one if that is 0.
func (m *Manager) servePreviews() {
	p := &m.previews
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := m.Settings.Int(settings.PreviewPort)
	if p.port != 0 && p.port == wanted {
		return
	} else if p.port != 0 {
		p.stop()
	}
	chosen, stop, err := ports.ServePreviews(uint16(wanted), m.findPreview)
	if p.port, p.stop, p.err = int(chosen), stop, nil; err != nil {
		p.err = fmt.Errorf("cannot listen on port %d: %w", wanted, err)
	} else if wanted == 0 {
		p.err = m.Settings.Set(settings.PreviewPort, fmt.Sprint(chosen))
	}
}

func (m *Manager) findPreview(name string, port uint16) (*ports.Forward, error) {
	s, err := m.find(name)
	if err != nil {
		return nil, err
	}
	listed := m.recordOf(s).Ports
	s.forwards.mu.Lock()
	defer s.forwards.mu.Unlock()
	for _, p := range listed {
		if forward := s.forwards.open[p]; forward != nil && p.Guest == port {
			return forward, nil
		}
	}
	return nil, api.Errorf(api.CodeNotFound, "port %d of %s is not open", port, name).WithHint("lull port add %s %d", name, port)
}

// Configure changes a setting, and applies it to what is running.
func (m *Manager) Configure(key, value string) error {
	if err := m.Settings.Set(key, value); err != nil {
		return err
	}
	for _, s := range m.all() {
		if m.syncPorts(s, nil); lifecycle.Live(m.recordOf(s).Origin) {
			m.rewire(s)
		}
	}
	return nil
}
