package keepers

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/link"
	"lull/internal/unixsock"
)

// statusTimeout keeps one stuck keeper from holding up a listing.
const statusTimeout = 500 * time.Millisecond

// Machine is the part of an engine.Machine that every keeper serves alike.
type Machine struct {
	ID     string
	Run    Run
	site   *Site
	keeper *Process

	done        chan struct{}
	outOfMemory bool // set before done is closed
}

func (s *Site) newMachine(id string, keeper *Process, r Run) *Machine {
	m := &Machine{site: s, ID: id, keeper: keeper, Run: r, done: make(chan struct{})}
	go func() {
		// A namespace's PID 1 ends last, and after its mounts.
		<-keeper.exited
		m.outOfMemory = r.Group.OutOfMemory()
		s.release(id, r)
		close(m.done)
	}()
	return m
}

// KeeperPID returns the process that holds a sandbox's lock, or 0. The kernel
// drops the lock with the process, so the answer is never stale.
func (s *Site) KeeperPID(id string) int {
	f, err := os.Open(s.Path(DisksDir, id, control.LockFile))
	if err != nil {
		return 0
	}
	defer control.CloseFiles(f)
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}

// Adopt returns the machine that an earlier host left, or engine.ErrNoMachine.
func (s *Site) Adopt(id string) (*Machine, error) {
	pid := s.KeeperPID(id)
	if pid == 0 {
		return nil, engine.ErrNoMachine
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if s.KeeperPID(id) != pid {
		// It ended just now, and the number may be another's.
		_ = unix.Close(pidfd)
		return nil, engine.ErrNoMachine
	}
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	r, err := s.RunOf(id)
	if err != nil {
		_ = unix.Close(pidfd)
		return nil, err
	}
	return s.newMachine(id, watch(pidfd), r), nil
}

// Facts implements engine.Engine.
func (s *Site) Facts(id string) engine.Facts {
	return engine.Facts{Alive: s.KeeperPID(id) != 0, Saved: s.HasMemory(id)}
}

// MemoryHeld implements engine.Engine.
func (s *Site) MemoryHeld(ctx context.Context, id string) int64 {
	return s.status(ctx, id).MemoryBytes
}

// MemoryToGain implements engine.Engine.
func (s *Site) MemoryToGain(ctx context.Context, id string) int64 {
	status := s.status(ctx, id)
	return status.MemoryBytes - status.FileBytes
}

func (s *Site) status(ctx context.Context, id string) control.Reply {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	reply, _, _ := s.Ask(ctx, id, control.OpStatus)
	return reply
}

// Ask makes one request of a sandbox's keeper.
func (s *Site) Ask(ctx context.Context, id string, op control.Op, files ...*os.File) (control.Reply, []*os.File, error) {
	conn, err := unixsock.Dial(ctx, "unixpacket", s.Path(DisksDir, id, control.SocketFile))
	if unixsock.IsAbsent(err) {
		err = control.ErrGone
	}
	if err != nil {
		return control.Reply{}, nil, err
	}
	defer func() { _ = conn.Close() }()
	return control.Conn{Socket: conn}.Call(ctx, control.Request{Op: op}, files...)
}

// Call is Ask for a reply that brings no files.
func (m *Machine) Call(ctx context.Context, op control.Op, files ...*os.File) (control.Reply, error) {
	reply, passed, err := m.site.Ask(ctx, m.ID, op, files...)
	control.CloseFiles(passed...)
	return reply, err
}

// socket asks the keeper for one of those that it holds.
func (m *Machine) socket(ctx context.Context, op control.Op) (*os.File, error) {
	_, passed, err := m.site.Ask(ctx, m.ID, op)
	if err != nil {
		return nil, err
	}
	if len(passed) != 1 {
		control.CloseFiles(passed...)
		return nil, fmt.Errorf("the keeper gave no %s", op)
	}
	return passed[0], nil
}

// Ethernet implements engine.Machine.
func (m *Machine) Ethernet(ctx context.Context) (*os.File, error) {
	return m.socket(ctx, control.OpEthernet)
}

// Link implements engine.Machine.
func (m *Machine) Link(ctx context.Context) (link.Conn, error) {
	socket, err := m.socket(ctx, control.OpLink)
	if err != nil {
		return nil, err
	}
	conn, err := control.Cancelable(socket)
	if err != nil {
		return nil, err
	}
	return link.OverSocket(conn)
}

// Freeze implements engine.Machine.
func (m *Machine) Freeze(ctx context.Context) error {
	_, err := m.Call(ctx, control.OpFreeze)
	return err
}

// Thaw implements engine.Machine.
func (m *Machine) Thaw(ctx context.Context) error {
	if err := m.site.DropMemory(m.ID); err != nil {
		return err
	}
	_, err := m.Call(ctx, control.OpThaw)
	return err
}

// Nudge implements engine.Machine.
func (m *Machine) Nudge(ctx context.Context) {
	m.keeper.signal(unix.SIGCONT)
	_, _ = m.Call(ctx, control.OpContinue)
}

// Kill implements engine.Machine.
func (m *Machine) Kill(ctx context.Context) error {
	if err := m.keeper.Kill(ctx); err != nil {
		return err
	}
	<-m.done
	return nil
}

// Done implements engine.Machine.
func (m *Machine) Done() <-chan struct{} { return m.done }

// OutOfMemory implements engine.Machine.
func (m *Machine) OutOfMemory() bool { return m.outOfMemory }
