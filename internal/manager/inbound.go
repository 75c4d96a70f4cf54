package manager

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"lull/api"
	"lull/internal/idle"
	"lull/internal/lifecycle"
	"lull/internal/link"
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
		if err := m.checkAutoWake("connect to", op.current()); err != nil {
			return err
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
	return m.watchTunnel(s, tunnel, port), nil
}

// Tunnel is a connection through the link. Its data is traffic: it keeps the sandbox awake and
// wakes one that dozes, but never undoes a user's pause.
type Tunnel struct {
	*link.Tunnel
	exchange *idle.Exchange
	wake     func()
}

func (m *Manager) watchTunnel(s *sandbox, tunnel *link.Tunnel, port uint16) Tunnel {
	return Tunnel{tunnel, s.work.Inbound(port), func() { m.wakeForTraffic(s) }}
}

func (t Tunnel) Read(p []byte) (int, error) {
	n, err := t.Tunnel.Read(p)
	t.exchange.FromGuest(p[:n])
	return n, err
}

func (t Tunnel) Write(p []byte) (int, error) {
	t.exchange.ToGuest(p)
	t.wake()
	return t.Tunnel.Write(p)
}

// Close must be called, even after the far end has closed.
func (t Tunnel) Close() error {
	t.exchange.Close()
	return t.Tunnel.Close()
}
