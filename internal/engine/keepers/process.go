package keepers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/cgroup"
	"lull/internal/engine/control"
)

// Process is a hold on a host process that no reuse of its number can confuse.
type Process struct {
	pidfd  *os.File
	exited chan struct{}
}

// watch takes pidfd. Waiting costs no thread, since there may be hundreds.
func watch(pidfd int) *Process {
	_ = unix.SetNonblock(pidfd, true)
	p := &Process{pidfd: os.NewFile(uintptr(pidfd), "pidfd"), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		defer control.CloseFiles(p.pidfd)
		raw, _ := p.pidfd.SyscallConn()
		_ = raw.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n > 0
		})
		// This fails for a process that an earlier host started; init reaps that one.
		_ = unix.Waitid(unix.P_PIDFD, pidfd, nil, unix.WEXITED, nil)
	}()
	return p
}

func (p *Process) signal(sig unix.Signal) {
	if raw, err := p.pidfd.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), sig, nil, 0) })
	}
}

// Kill returns once the process has gone.
func (p *Process) Kill(ctx context.Context) error {
	p.signal(unix.SIGKILL)
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Child describes a process to start in a user namespace that has the guest's owners.
type Child struct {
	Argv          []string
	Env           []string
	namespaces    uintptr // beside the user and mount namespaces
	group         cgroup.Group
	Stdin, Stdout *os.File // the null device if nil
}

// setUpCapabilities carry a plain user's child through exec, before its namespace
// has a root.
var setUpCapabilities = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SYS_PTRACE, unix.CAP_SETFCAP, unix.CAP_SETPCAP, unix.CAP_KILL,
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_FOWNER, unix.CAP_FSETID,
}

// Start runs c in the engine's folder. The child must do nothing with files until
// it has had a message.
func (s *Site) Start(c Child) (*Process, control.Conn, error) {
	owners, err := findOwners()
	if err != nil {
		return nil, control.Conn{}, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, control.Conn{}, err
	}
	defer control.CloseFiles(null)
	ours, theirs, err := control.Pair()
	if err != nil {
		return nil, control.Conn{}, err
	}
	defer control.CloseFiles(ours, theirs)

	var pid, pidfd int
	sys := &syscall.SysProcAttr{Setsid: true, PidFD: &pidfd, Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | c.namespaces}
	if owners.rootless {
		sys.AmbientCaps = setUpCapabilities
	} else {
		sys.UidMappings, sys.GidMappings = owners.uids, owners.gids
	}
	files := control.Inherit(orElse(c.Stdin, null), orElse(c.Stdout, null), os.Stderr, theirs)
	err = c.group.Start(sys, func() (err error) {
		pid, err = syscall.ForkExec(c.Argv[0], c.Argv, &syscall.ProcAttr{Dir: s.Root, Env: c.Env, Files: files, Sys: sys})
		return err
	})
	if pid == 0 {
		return nil, control.Conn{}, ExplainRefusal(fmt.Errorf("start a process in new namespaces: %w", err))
	}
	p := watch(pidfd)
	if err == nil && owners.rootless {
		err = ExplainRefusal(owners.mapInto(pid))
	}
	var conn control.Conn
	if err == nil {
		conn.Socket, err = control.Cancelable(ours)
	}
	if err != nil {
		return nil, control.Conn{}, errors.Join(err, p.Kill(context.Background()))
	}
	return p, conn, nil
}

func orElse(f, otherwise *os.File) *os.File {
	if f != nil {
		return f
	}
	return otherwise
}
