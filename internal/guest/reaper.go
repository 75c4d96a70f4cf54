package guest

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// reaper starts every child and is the only caller of wait.
type reaper struct {
	mu       sync.Mutex
	children map[int]*child
	// empty is closed while PID 1 is the only process.
	empty  chan struct{}
	ending bool
	// reaped is closed at the next reaping, if anyone waits for that.
	reaped chan struct{}
}

// child is a started command. It leads its own session and process group.
type child struct {
	pid      int
	terminal bool
	exited   chan struct{}
	status   unix.WaitStatus // set before exited is closed
}

var errEnding = errors.New("the sandbox is shutting down")

func newReaper() *reaper {
	r := &reaper{children: map[int]*child{}, empty: make(chan struct{})}
	close(r.empty)
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			r.reap()
		}
	}()
	return r
}

func (r *reaper) start(path string, argv []string, attr *syscall.ProcAttr) (*child, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ending {
		return nil, errEnding
	}
	pid, err := syscall.ForkExec(path, argv, attr)
	if err != nil {
		return nil, err
	}
	c := &child{pid: pid, terminal: attr.Sys.Setctty, exited: make(chan struct{})}
	r.children[pid] = c
	if r.isEmpty() {
		r.empty = make(chan struct{})
	}
	return c, nil
}

func (r *reaper) isEmpty() bool {
	select {
	case <-r.empty:
		return true
	default:
		return false
	}
}

// reap collects every child that has exited.
func (r *reaper) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reaped != nil {
		defer close(r.reaped)
		r.reaped = nil
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOHANG, nil)
		if c := r.children[pid]; c != nil {
			delete(r.children, pid)
			c.status = status
			close(c.exited)
		}
		if errors.Is(err, unix.ECHILD) && !r.isEmpty() {
			close(r.empty)
		}
		if pid <= 0 {
			return
		}
	}
}

// signal sends sig to c's process group, unless c has been reaped and its number
// may belong to another.
func (r *reaper) signal(c *child, sig unix.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.children[c.pid] == c {
		_ = unix.Kill(-c.pid, sig)
	}
}

// awaitEmpty returns once group has no process, or limit delivers. The last to go has no
// parent left but PID 1, so it is enough to look after each reaping.
func (r *reaper) awaitEmpty(group *taskGroup, limit <-chan time.Time) {
	for {
		r.mu.Lock()
		if r.reaped == nil {
			r.reaped = make(chan struct{})
		}
		reaped := r.reaped
		r.mu.Unlock()
		if len(group.members()) == 0 {
			return
		}
		select {
		case <-reaped:
		case <-limit:
			return
		}
	}
}

func (r *reaper) isEnding() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ending
}

// reopen lets commands start again after a shutdown.
func (r *reaper) reopen() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ending = false
}

// endAll ends every other process, and then flushes the file systems. It sends
// no SIGKILL once abandoned is closed.
func (r *reaper) endAll(grace, patience time.Duration, abandoned <-chan struct{}) error {
	r.mu.Lock()
	r.ending = true
	empty := r.empty
	_ = unix.Kill(-1, unix.SIGTERM)
	for _, c := range r.children {
		// An interactive shell ignores SIGTERM.
		if c.terminal {
			_ = unix.Kill(-c.pid, unix.SIGHUP)
		}
	}
	_ = unix.Kill(-1, unix.SIGCONT)
	r.mu.Unlock()

	select {
	case <-empty:
	case <-abandoned:
		r.reopen()
		return errors.New("the shutdown was abandoned")
	case <-time.After(grace):
		_ = unix.Kill(-1, unix.SIGKILL)
		select {
		case <-empty:
		case <-time.After(patience):
			r.reopen()
			return errors.New("some processes outlived SIGKILL")
		}
	}
	unix.Sync()
	return nil
}
