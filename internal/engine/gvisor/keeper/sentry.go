package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/unet"

	"lull/internal/engine/control"
	"lull/internal/engine/keeping"
)

// sentry is the keeper's hold on its one child.
type sentry struct {
	control.Conn
	pid      int
	link     *os.File       // the host's end
	ethernet *os.File       // likewise
	console  *os.File       // where the sentry's and PID 1's output arrives
	servers  []*unet.Socket // root disk, guest program and, if shared, workspace
	watches  *os.File       // nil unless shared

	booted chan struct{}
	statm  *os.File
	err    error
	// copied is closed when the console has ended, and so the sentry.
	copied chan struct{}
}

// startSentry returns while the sentry is still booting.
func startSentry(program string, shape control.Shape) (*sentry, error) {
	s := &sentry{booted: make(chan struct{}), copied: make(chan struct{})}
	ours, theirs, err := control.Pair()
	if err != nil {
		return nil, err
	}
	defer control.CloseFiles(theirs)
	s.Socket = ours
	var console [2]int
	if err := unix.Pipe2(console[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	s.console = os.NewFile(uintptr(console[0]), "console")
	output := os.NewFile(uintptr(console[1]), "console")
	s.pid, err = syscall.ForkExec(program, []string{"lull-sentry"}, &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=" + strconv.Itoa(max(shape.CPUs, 2)), "GOGC=400", "GODEBUG=containermaxprocs=0,memprofilerate=0"},
		Files: control.Inherit(os.Stdin, output, output, theirs),
		// Its root must be the keeper's, for Pivot to replace. In a namespace of
		// its own it cannot name the keeper.
		Dir: "/",
		Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID},
	})
	if err != nil {
		return nil, fmt.Errorf("start the sentry: %w", err)
	}

	var guestLink, guestEthernet *os.File
	if s.link, guestLink, err = keeping.WidePair(); err != nil {
		return nil, err
	}
	if s.ethernet, guestEthernet, err = keeping.WidePair(); err != nil {
		return nil, err
	}
	if err := errors.Join(unix.SetNonblock(int(s.ethernet.Fd()), true), unix.SetNonblock(int(guestEthernet.Fd()), true)); err != nil {
		return nil, err
	}
	files := []*os.File{guestEthernet, guestLink, output}
	servers := 2
	if shape.Shared {
		servers++
	}
	for range servers {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, os.NewSyscallError("socketpair", err)
		}
		server, err := unet.NewSocket(ends[0])
		if err != nil {
			return nil, err
		}
		s.servers, files = append(s.servers, server), append(files, os.NewFile(uintptr(ends[1]), "files"))
	}
	if shape.Shared {
		var theirs *os.File
		if s.watches, theirs, err = control.Pair(); err != nil {
			return nil, err
		}
		files = append(files, theirs)
	}
	go func() {
		defer close(s.booted)
		defer control.CloseFiles(files...)
		var passed []*os.File
		if _, passed, s.err = s.Call(context.Background(), control.Request{Op: control.OpBoot, Shape: &shape}, files...); s.err == nil {
			s.statm = passed[0]
		}
	}()
	return s, nil
}

func (s *sentry) awaitBoot() (statm *os.File, err error) {
	<-s.booted
	return s.statm, s.err
}

func (s *sentry) copyConsole(to *keeping.Console) {
	go func() {
		defer close(s.copied)
		_, _ = io.Copy(to, s.console)
	}()
}

// wait returns once the sentry has ended and its last words are in the console.
func (s *sentry) wait() {
	<-s.copied
	for {
		if _, err := unix.Wait4(s.pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func (s *sentry) kill() {
	_ = unix.Kill(s.pid, unix.SIGKILL)
	s.wait()
}
