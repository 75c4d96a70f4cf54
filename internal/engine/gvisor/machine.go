package gvisor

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

// machine implements engine.Machine.
type machine struct {
	engine *Engine
	id     string
	keeper *process
	run    run

	done        chan struct{}
	outOfMemory bool // set before done is closed
}

func (e *Engine) newMachine(id string, keeper *process, r run) *machine {
	m := &machine{engine: e, id: id, keeper: keeper, run: r, done: make(chan struct{})}
	go func() {
		// A namespace's PID 1 ends last, and after its mounts.
		<-keeper.exited
		m.outOfMemory = r.Group.OutOfMemory()
		e.release(id, r)
		close(m.done)
	}()
	return m
}

// keeperPID returns the process that holds a sandbox's lock, or 0. The kernel
// drops the lock with the process, so the answer is never stale.
func (e *Engine) keeperPID(id string) int {
	f, err := os.Open(e.path(disksDir, id, control.LockFile))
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

// Adopt implements engine.Engine.
func (e *Engine) Adopt(id string) (engine.Machine, error) {
	pid := e.keeperPID(id)
	if pid == 0 {
		return nil, engine.ErrNoMachine
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if e.keeperPID(id) != pid {
		// It ended just now, and the number may be another's.
		_ = unix.Close(pidfd)
		return nil, engine.ErrNoMachine
	}
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	var r run
	if err := readJSON(e.path(runsDir, id), &r); err != nil {
		_ = unix.Close(pidfd)
		return nil, err
	}
	return e.newMachine(id, watch(pidfd), r), nil
}

// Facts implements engine.Engine.
func (e *Engine) Facts(id string) engine.Facts {
	return engine.Facts{Alive: e.keeperPID(id) != 0, Saved: e.hasMemory(id)}
}

// MemoryHeld implements engine.Engine.
func (e *Engine) MemoryHeld(ctx context.Context, id string) int64 {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	reply, _, _ := e.ask(ctx, id, control.OpStatus)
	return reply.MemoryBytes
}

// bareBytes is what a machine with a shell in it costs the host.
const bareBytes = 24 << 20

// MemoryToLaunch implements engine.Engine.
func (e *Engine) MemoryToLaunch(id string, restore bool) int64 {
	bytes := int64(bareBytes)
	if restore {
		// Every page is loaded, and the kernel's state is held twice while it is decoded.
		for name, copies := range map[string]int64{control.PagesFile: 1, control.KernelFile: 2} {
			if info, err := os.Stat(e.path(disksDir, id, memoryDir, name)); err == nil {
				bytes += copies * info.Size()
			}
		}
	}
	return bytes
}

// ask makes one request of a sandbox's keeper.
func (e *Engine) ask(ctx context.Context, id string, op control.Op, files ...*os.File) (control.Reply, []*os.File, error) {
	conn, err := unixsock.Dial(ctx, "unixpacket", e.path(disksDir, id, control.SocketFile))
	if unixsock.IsAbsent(err) {
		err = control.ErrGone
	}
	if err != nil {
		return control.Reply{}, nil, err
	}
	defer func() { _ = conn.Close() }()
	return control.Conn{Socket: conn}.Call(ctx, control.Request{Op: op}, files...)
}

func (m *machine) call(ctx context.Context, op control.Op, files ...*os.File) (control.Reply, error) {
	reply, passed, err := m.engine.ask(ctx, m.id, op, files...)
	control.CloseFiles(passed...)
	return reply, err
}

// socket asks the keeper for one of those that it holds.
func (m *machine) socket(ctx context.Context, op control.Op) (*os.File, error) {
	_, passed, err := m.engine.ask(ctx, m.id, op)
	if err != nil {
		return nil, err
	}
	if len(passed) != 1 {
		control.CloseFiles(passed...)
		return nil, fmt.Errorf("the keeper gave no %s", op)
	}
	return passed[0], nil
}

func (m *machine) Ethernet(ctx context.Context) (*os.File, error) {
	return m.socket(ctx, control.OpEthernet)
}

func (m *machine) Link(ctx context.Context) (link.Conn, error) {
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

func (m *machine) Freeze(ctx context.Context) error {
	_, err := m.call(ctx, control.OpFreeze)
	return err
}

func (m *machine) Thaw(ctx context.Context) error {
	if err := m.engine.DropMemory(m.id); err != nil {
		return err
	}
	_, err := m.call(ctx, control.OpThaw)
	return err
}

func (m *machine) Nudge(ctx context.Context) {
	m.keeper.signal(unix.SIGCONT)
	_, _ = m.call(ctx, control.OpContinue)
}

func (m *machine) Kill(ctx context.Context) error {
	if err := m.keeper.kill(ctx); err != nil {
		return err
	}
	<-m.done
	return nil
}

func (m *machine) Done() <-chan struct{} { return m.done }

func (m *machine) OutOfMemory() bool { return m.outOfMemory }
