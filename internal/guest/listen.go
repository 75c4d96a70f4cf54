package guest

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

const listenBacklog = 128

// listener hands the callers of its sockets to the host, one at a time.
type listener struct {
	stream  *link.Stream
	callers chan *os.File
}

// listeners holds each *listener by its ID.
var listeners sync.Map

func listen(st *link.Stream, req *link.Listen) (err error) {
	var sockets []*os.File
	port := req.Port
	if req.Path == "" {
		sockets, port, err = listenOnLoopback(req.Port)
	} else {
		var socket *socketFile
		if socket, err = listenAtPath(req); err == nil {
			defer socket.remove()
			sockets = []*os.File{socket.File}
		}
	}
	if err != nil {
		return err
	}
	l := &listener{st, make(chan *os.File)}
	listeners.Store(req.ID, l)
	defer listeners.Delete(req.ID)
	// A failure to send means that the stream is done.
	_, _ = st.Send(link.KindBegun, nil), st.SendValue(port)
	for _, socket := range sockets {
		defer func() { _ = socket.Close() }()
		go l.offer(socket)
	}
	<-st.Done()
	return nil
}

func (l *listener) offer(socket *os.File) {
	for {
		conn, err := nextCaller(socket)
		if err != nil {
			return
		}
		_ = l.stream.Send(link.KindBegun, nil)
		select {
		case l.callers <- conn:
		case <-l.stream.Done():
			_ = conn.Close()
		}
	}
}

func accept(st *link.Stream, req *link.Accept) error {
	if found, ok := listeners.Load(req.ID); ok {
		l := found.(*listener)
		select {
		case conn := <-l.callers:
			return relay(st, conn)
		case <-l.stream.Done():
		}
	}
	return errors.New("the listener is closed")
}

// nextCaller waits for a connection, and fails only once the listening socket is closed.
func nextCaller(socket *os.File) (*os.File, error) {
	fd := -1
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Read(func(listening uintptr) bool {
			fd, _, _ = unix.Accept4(int(listening), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
			return fd >= 0
		})
	}
	return os.NewFile(uintptr(fd), "caller"), err
}

// listenOnLoopback needs the port on 127.0.0.1, and takes it on ::1 too if it can.
func listenOnLoopback(port int) (sockets []*os.File, bound int, err error) {
	for _, addr := range loopbacks {
		at := netip.AddrPortFrom(addr, uint16(port))
		socket, name, err := listenAt(sockaddrOf(at))
		if err != nil && len(sockets) == 0 {
			return nil, 0, fmt.Errorf("listen on %s: %w", at, err)
		} else if err == nil {
			sockets = append(sockets, socket)
		}
		if name, ok := name.(*unix.SockaddrInet4); ok {
			port = name.Port
		}
	}
	return sockets, port, nil
}

func listenAt(family int, at unix.Sockaddr) (socket *os.File, name unix.Sockaddr, err error) {
	fd, err := newSocket(family)
	if err != nil {
		return nil, nil, err
	}
	if err = cmp.Or(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, at)); err == nil {
		name, err = unix.Getsockname(fd)
		err = cmp.Or(err, unix.Listen(fd, listenBacklog))
	}
	if err != nil {
		closeFDs(fd)
		return nil, nil, err
	}
	return os.NewFile(uintptr(fd), "listener"), name, nil
}

// socketFile is a listening socket that has a name in the file system.
type socketFile struct {
	*os.File
	path string
	made os.FileInfo
}

// socketNames keeps a listener that is ending from removing the file of the one that replaces it.
var socketNames sync.Mutex

func listenAtPath(req *link.Listen) (*socketFile, error) {
	who, err := lookUpAccount(req.User)
	if err != nil {
		return nil, err
	}
	socketNames.Lock()
	defer socketNames.Unlock()
	s, mode := &socketFile{path: req.Path}, os.FileMode(0o600)
	if req.Shared {
		_, mode = os.Remove(s.path), 0o666
	}
	if s.File, _, err = listenAt(unix.AF_UNIX, &unix.SockaddrUnix{Name: s.path}); err != nil {
		return nil, fmt.Errorf("listen at %s: %w", s.path, err)
	}
	s.made, err = os.Lstat(s.path)
	if err = cmp.Or(err, os.Lchown(s.path, int(who.credential.Uid), int(who.credential.Gid)), os.Chmod(s.path, mode)); err != nil {
		_, _ = s.Close(), os.Remove(s.path)
		return nil, err
	}
	return s, nil
}

func (s *socketFile) remove() {
	socketNames.Lock()
	defer socketNames.Unlock()
	if now, err := os.Lstat(s.path); err == nil && os.SameFile(now, s.made) {
		_ = os.Remove(s.path)
	}
}
