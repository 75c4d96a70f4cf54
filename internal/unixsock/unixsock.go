// Package unixsock binds and dials Unix sockets at paths of any length.
package unixsock

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// maxPath is the longest path that a socket address holds.
const maxPath = 107

// Dial connects to the socket at path. network is "unix" or "unixpacket".
func Dial(ctx context.Context, network, path string) (*net.UnixConn, error) {
	return withShortPath(path, func(addr string) (*net.UnixConn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return conn.(*net.UnixConn), nil
	})
}

// IsAbsent reports whether Dial failed because nothing listens at the path.
func IsAbsent(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
}

// Listen replaces whatever is at path with a socket. Closing it leaves the file.
func Listen(network, path string) (*net.UnixListener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return withShortPath(path, func(addr string) (*net.UnixListener, error) {
		l, err := net.ListenUnix(network, &net.UnixAddr{Net: network, Name: addr})
		if err == nil {
			l.SetUnlinkOnClose(false)
		}
		return l, err
	})
}

// withShortPath reaches a long path through a descriptor of its folder.
func withShortPath[T any](path string, use func(string) (*T, error)) (*T, error) {
	if len(path) <= maxPath {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// Widen lets conn's writer get far ahead of its reader, so that a large copy needs few
// turns. The system may give less, and takes memory only for what is in transit.
func Widen(conn net.Conn) {
	if c, ok := conn.(*net.UnixConn); ok {
		_ = c.SetWriteBuffer(1 << 20)
	}
}
