// Package launch is how the lull command reaches a store's host, starting or replacing
// one, or starting a stand-in, as needed.
package launch

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/build"
	"lull/internal/home"
	"lull/internal/unixsock"
)

// The host program takes one of these commands, and then the store's path. It
// writes a JSON null, or an api.Error, to ReadyFD. A host also inherits the start
// lock, and closes it when it is ready.
const (
	ServeCommand = "serve"
	LookCommand  = "look"
	ReadyFD      = 3
	StartLockFD  = 4
)

// ErrNoHost means that no host is running.
var ErrNoHost = errors.New("no host is running")

// Launcher reaches the host of one store.
type Launcher struct {
	Home home.Home
	// Programs holds the build that a new host runs.
	Programs fs.FS
}

// Existing connects to the host, or fails with ErrNoHost.
func (l Launcher) Existing(ctx context.Context) (net.Conn, error) {
	conn, err := unixsock.Dial(ctx, "unix", l.Home.Socket())
	if unixsock.IsAbsent(err) {
		return nil, ErrNoHost
	} else if err != nil {
		return nil, l.unusable(err)
	}
	return conn, nil
}

// Host connects to the host, starting it if there is none. It first replaces an older
// one, unless that has work in hand.
func (l Launcher) Host(ctx context.Context) (net.Conn, error) {
	if conn, err := l.current(ctx); !errors.Is(err, ErrNoHost) {
		return conn, err
	}
	b, lock, err := l.prepare()
	if err != nil {
		// An older host is better than none, and can free a full disk.
		if conn, hostErr := l.Existing(ctx); hostErr == nil {
			return conn, nil
		}
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	// Another command may have started one meanwhile.
	if conn, err := l.current(ctx); !errors.Is(err, ErrNoHost) {
		return conn, err
	}
	if !l.relieve(ctx, b.About().Version) {
		if conn, err := l.Existing(ctx); !errors.Is(err, ErrNoHost) {
			return conn, err
		}
	}
	log, err := os.OpenFile(l.Home.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, l.unusable(err)
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(b.Program(build.Host), ServeCommand, string(l.Home))
	// The host shares the lock until it is ready, in case this command is interrupted.
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{lock}
	if err := l.start(cmd); err != nil {
		return nil, err
	}
	return l.Existing(ctx)
}

// current is Existing, to which an older host is none.
func (l Launcher) current(ctx context.Context) (net.Conn, error) {
	conn, err := l.Existing(ctx)
	if err == nil && l.isNewer() {
		_ = conn.Close()
		return nil, ErrNoHost
	}
	return conn, err
}

// prepare installs the build, and takes the start lock.
func (l Launcher) prepare() (b build.Build, lock *os.File, err error) {
	if b, err = l.install(); err == nil {
		lock, err = l.lockStart()
	}
	return b, lock, err
}

func (l Launcher) lockStart() (*os.File, error) {
	lock, err := os.OpenFile(l.Home.StartLock(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, l.unusable(err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		_ = lock.Close()
		return nil, l.unusable(err)
	}
	return lock, nil
}

// Look connects to the host or, if there is none, to a stand-in that can only
// look and that ends with the connection.
func (l Launcher) Look(ctx context.Context) (net.Conn, error) {
	if conn, err := l.Existing(ctx); !errors.Is(err, ErrNoHost) {
		return conn, err
	}
	b, err := l.install()
	if err != nil {
		return nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "look"), os.NewFile(uintptr(ends[1]), "look")
	defer func() { _, _ = ours.Close(), theirs.Close() }()
	cmd := exec.Command(b.Program(build.Host), LookCommand, string(l.Home))
	cmd.Stdin = theirs
	if err := l.start(cmd); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(ours)
	return lookConn{conn, cmd}, err
}

// lookConn's Close waits for the stand-in, so that a look leaves no process.
type lookConn struct {
	net.Conn
	cmd *exec.Cmd
}

func (c lookConn) Close() error {
	err := c.Conn.Close()
	if err == nil {
		_ = c.cmd.Wait()
	}
	return err
}

func (l Launcher) install() (build.Build, error) {
	if err := l.Home.Make(); err != nil {
		return "", l.unusable(err)
	}
	b, err := build.Install(l.Programs, l.Home.Builds())
	if err != nil {
		return "", l.unusable(err)
	}
	return b, nil
}

// start returns once the host program is ready.
func (l Launcher) start(cmd *exec.Cmd) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	cmd.ExtraFiles = append([]*os.File{w}, cmd.ExtraFiles...)
	err = cmd.Start()
	_ = w.Close()
	if err != nil {
		return l.unusable(err)
	}
	var failure *api.Error
	if err := json.NewDecoder(r).Decode(&failure); err != nil {
		failure = api.Errorf(api.CodeInternal, "the host ended as it started (%v)", cmd.Wait())
	}
	if failure == nil {
		return nil
	}
	if failure.Hint == "" {
		failure.Hint = "tail " + l.Home.Log()
	}
	return failure
}

func (l Launcher) unusable(err error) error {
	return api.Errorf(api.CodeUnsupported, "cannot use the store %s: %v", l.Home, err).
		WithHint("set LULL_HOME to a folder of your own, on a disk that has room and allows programs to run")
}

// AwaitExit returns once a process has ended.
func AwaitExit(pid int) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(pidfd) }()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, -1)
	}
}
