// Package keeping is what the keepers of both engines do alike: be found by a host, answer it,
// keep a console, and give up their view of the host.
package keeping

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/unixsock"
)

// Take makes this process the keeper of the sandbox whose folder is dir, for as long as it lives.
// The lock is a POSIX one, because a host can ask which process holds that.
func Take(host control.Conn, dir string) (*net.UnixListener, error) {
	path := dir + "/" + control.LockFile
	lock, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	if err := unix.FcntlFlock(uintptr(lock), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return nil, fmt.Errorf("the sandbox is already running: %w", err)
	} else if host.Gone() {
		// The next host may have looked for the lock already, and would never adopt this keeper.
		return nil, errors.New("the host ended before the sandbox was attached")
	}
	return unixsock.Listen("unixpacket", dir+"/"+control.SocketFile)
}

// Serve answers one request on each connection. handle keeps the files that it passes.
func Serve(listener *net.UnixListener, handle func(control.Request, []*os.File) (control.Reply, []*os.File, error)) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			fmt.Fprintln(os.Stderr, "lull-keeper:", err)
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			host := control.Conn{Socket: conn}
			var req control.Request
			if files, err := host.Recv(&req); err == nil {
				reply, passed, err := handle(req, files)
				control.CloseFiles(files...)
				_ = host.Answer(reply, err, passed...)
			}
		}()
	}
}

// Unknown answers a request from a newer host.
func Unknown(op control.Op) error {
	return fmt.Errorf("this sandbox started under an older Lull, which cannot %s", op)
}

// WidePair has room for many packets, so that the two sides take turns less often. The
// system may give less.
func WidePair() (a, b *os.File, err error) {
	if a, b, err = control.Pair(); err == nil {
		for _, end := range []*os.File{a, b} {
			_ = unix.SetsockoptInt(int(end.Fd()), unix.SOL_SOCKET, unix.SO_SNDBUF, 2<<20)
		}
	}
	return a, b, err
}

// MountWorkspace follows no link, so the folder is the one that the host checked.
func MountWorkspace(path string) (int, error) {
	dir, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(dir) }()
	return control.DetachedTree(dir, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
}
