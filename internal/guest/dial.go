package guest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

func (g *guest) dial(st *link.Stream, d *link.Dial) error {
	conn, err := g.connectTo(st, d)
	if err != nil {
		return err
	}
	return relay(st, conn)
}

func (g *guest) connectTo(st *link.Stream, d *link.Dial) (*os.File, error) {
	if d.Path != "" {
		conn, err := connect(st, unix.AF_UNIX, &unix.SockaddrUnix{Name: d.Path})
		if err != nil {
			return nil, fmt.Errorf("connect to %s: %w", d.Path, err)
		}
		return conn, nil
	}
	if d.Port < 1 || d.Port > math.MaxUint16 {
		return nil, fmt.Errorf("there is no port %d: %w", d.Port, unix.EINVAL)
	}
	port := uint16(d.Port)
	if !isOwnName(d.Host) {
		addrs, err := g.resolve(st, d.Host)
		if err != nil {
			return nil, err
		}
		return connectToAny(st, addrs, port)
	}
	conn, err := connectToAny(st, loopbacks, port)
	if err != nil {
		if addrs := listenersOn(port); len(addrs) > 0 {
			return connectToAny(st, addrs, port)
		}
	}
	return conn, err
}

func isOwnName(host string) bool {
	if host == "" || strings.EqualFold(host, "localhost") {
		return true
	}
	own, _ := os.Hostname()
	return strings.EqualFold(host, own)
}

func listenersOn(port uint16) (addrs []netip.Addr) {
	for _, s := range tcpSockets() {
		if s.state == tcpListening && s.local.Port() == port && !s.local.Addr().IsUnspecified() {
			addrs = append(addrs, s.local.Addr())
		}
	}
	return addrs
}

// connectToAny tries each address in turn. If all fail, it returns the first one's error.
func connectToAny(st *link.Stream, addrs []netip.Addr, port uint16) (*os.File, error) {
	var first error
	for _, addr := range addrs {
		to := netip.AddrPortFrom(addr.Unmap(), port)
		family, sockaddr := sockaddrOf(to)
		conn, err := connect(st, family, sockaddr)
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, fmt.Errorf("connect to %s: %w", to, err))
	}
	return nil, first
}

func sockaddrOf(at netip.AddrPort) (family int, _ unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

func newSocket(family int) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err == nil && family != unix.AF_UNIX {
		// The far end of the tunnel has already gathered what it wanted to.
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	}
	return fd, err
}

// connect waits in the runtime's poller, and gives up if the host does.
func connect(st *link.Stream, family int, to unix.Sockaddr) (*os.File, error) {
	fd, err := newSocket(family)
	if err != nil {
		return nil, err
	}
	conn := os.NewFile(uintptr(fd), "connection")
	defer whenDone(st, func() { _ = conn.Close() })()
	var outcome error
	raw, err := conn.SyscallConn()
	if err == nil {
		// Asking again gives the outcome of the first attempt.
		err = raw.Write(func(fd uintptr) bool {
			if outcome = unix.Connect(int(fd), to); errors.Is(outcome, unix.EISCONN) {
				outcome = nil
			}
			return !errors.Is(outcome, unix.EINPROGRESS) && !errors.Is(outcome, unix.EALREADY) && !errors.Is(outcome, unix.EINTR)
		})
	}
	if err = cmp.Or(err, outcome); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// whenDone calls do if the stream ends before stop has returned.
func whenDone(st *link.Stream, do func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		select {
		case <-st.Done():
			do()
		case <-stopping:
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
