package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxMessage = 16 << 10
	maxFiles   = 8
	maxError   = 2 << 10
)

// Conn carries one JSON message, with open files, in each packet.
type Conn struct{ Socket }

// Socket is an *os.File or a *net.UnixConn.
type Socket interface {
	syscall.Conn
	io.Closer
}

// Pair returns the two ends of a packet socket.
func Pair() (a, b *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// Cancelable trades the socket f for one whose Close interrupts its calls.
func Cancelable(f *os.File) (*net.UnixConn, error) {
	defer CloseFiles(f)
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// CloseFiles closes files whose last error does not matter. Nil ones are skipped.
func CloseFiles(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// Gone reports whether the other end has been closed.
func (c Conn) Gone() bool {
	events := []unix.PollFd{{}}
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			events[0].Fd = int32(fd)
			_, _ = unix.Poll(events, 0)
		})
	}
	return events[0].Revents&unix.POLLHUP != 0
}

// Send sends v. The caller keeps its files.
func (c Conn) Send(v any, files ...*os.File) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	// File.Fd would make a shared socket blocking for everyone who holds it.
	var fds []int
	for _, f := range files {
		raw, err := f.SyscallConn()
		if err != nil {
			return err
		}
		if err := raw.Control(func(fd uintptr) { fds = append(fds, int(fd)) }); err != nil {
			return err
		}
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	return c.transfer(syscall.RawConn.Write, func(fd int) error { return unix.Sendmsg(fd, data, rights, nil, unix.MSG_NOSIGNAL) })
}

// transfer repeats call, waiting as the socket's kind demands, until it has an outcome.
func (c Conn) transfer(when func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := when(raw, func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = call(int(fd))
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(waitErr, err)
}

// Recv reads a message into v. The caller closes the files.
func (c Conn) Recv(v any) ([]*os.File, error) {
	data, rights := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4*maxFiles))
	var n, rightsLen int
	err := c.transfer(syscall.RawConn.Read, func(fd int) (err error) {
		n, rightsLen, _, _, err = unix.Recvmsg(fd, data, rights, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil || n == 0 {
		return nil, cmp.Or(err, io.EOF)
	}
	var files []*os.File
	messages, _ := unix.ParseSocketControlMessage(rights[:rightsLen])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	if err := json.Unmarshal(data[:n], v); err != nil {
		CloseFiles(files...)
		return nil, err
	}
	return files, nil
}

// ErrGone means that the other process ended before it answered.
var ErrGone = errors.New("the sandbox's kernel ended unexpectedly")

// Call sends req and awaits the reply. If ctx ends first, c is closed.
func (c Conn) Call(ctx context.Context, req Request, files ...*os.File) (Reply, []*os.File, error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	var reply Reply
	err := c.Send(req, files...)
	if err == nil {
		files, err = c.Recv(&reply)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return reply, nil, context.Cause(ctx)
	case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EPIPE):
		return reply, nil, ErrGone
	case err != nil:
		return reply, nil, err
	case strings.Contains(reply.Error, unix.ENOSPC.Error()), strings.Contains(reply.Error, unix.EDQUOT.Error()):
		// gVisor passes its errors on as text.
		return reply, nil, unix.ENOSPC
	case reply.Error != "":
		return reply, nil, errors.New(reply.Error)
	}
	return reply, files, nil
}

// Do is Call for a request whose reply holds nothing.
func (c Conn) Do(ctx context.Context, req Request, files ...*os.File) error {
	_, files, err := c.Call(ctx, req, files...)
	CloseFiles(files...)
	return err
}

// Answer sends reply, or err in its place.
func (c Conn) Answer(reply Reply, err error, files ...*os.File) error {
	if err != nil {
		// The first line; gVisor may append a whole stack.
		line, _, _ := strings.Cut(err.Error(), "\n")
		return c.Send(Reply{Error: fmt.Sprintf("%.*s", maxError, line)})
	}
	return c.Send(reply, files...)
}
