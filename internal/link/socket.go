package link

import (
	"cmp"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Conn is a packet connection. One goroutine may read while another writes.
type Conn interface {
	// Read waits for a packet, fills as many frames as it can without waiting again, and
	// returns how many. It cuts each frame's parts down to what arrived.
	Read(frames []Frame) (int, error)
	// Write sends each frame as one packet.
	Write(frames []Frame) error
	io.Closer
}

// Frame is a packet in two parts, so that its data need not be copied to join its header.
type Frame struct{ Header, Data []byte }

// maxBatch is the most frames in one Read or Write.
const maxBatch = 32

// OverSocket returns a Conn on a SOCK_SEQPACKET socket that does not block. It moves many
// packets with each system call, since under gVisor a call costs more than a copy.
func OverSocket(file interface {
	syscall.Conn
	io.Closer
}) (Conn, error) {
	raw, err := file.SyscallConn()
	return &socket{Closer: file, raw: raw}, err
}

type socket struct {
	io.Closer
	raw              syscall.RawConn
	reading, writing batch
}

// batch is the argument of recvmmsg and sendmmsg.
type batch struct {
	messages [maxBatch]struct {
		unix.Msghdr
		length uint32
	}
	parts [maxBatch][2]unix.Iovec
}

// transfer makes the call once the socket is ready, and returns how many frames it moved.
func (b *batch) transfer(call uintptr, flags int, frames []Frame, when func(func(uintptr) bool) error) (int, error) {
	for i, frame := range frames {
		for j, part := range [][]byte{frame.Header, frame.Data} {
			b.parts[i][j].Base = unsafe.SliceData(part)
			b.parts[i][j].SetLen(len(part))
		}
		b.messages[i].Msghdr = unix.Msghdr{Iov: &b.parts[i][0], Iovlen: 2}
	}
	defer clear(b.parts[:])
	var n uintptr
	var errno unix.Errno
	err := when(func(fd uintptr) bool {
		for errno = unix.EINTR; errno == unix.EINTR; {
			// The call never waits. Telling the runtime of it would wake the monitor thread,
			// which costs a guest more than the call does.
			n, _, errno = unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&b.messages)), uintptr(len(frames)), uintptr(flags|unix.MSG_DONTWAIT), 0, 0)
		}
		return errno != unix.EAGAIN
	})
	if err != nil || errno != 0 {
		return 0, cmp.Or(err, os.NewSyscallError("link", errno))
	}
	return int(n), nil
}

func (s *socket) Read(frames []Frame) (int, error) {
	n, err := s.reading.transfer(unix.SYS_RECVMMSG, 0, frames, s.raw.Read)
	for i := range n {
		message, frame := &s.reading.messages[i], &frames[i]
		length := int(message.length)
		if length == 0 {
			return i, io.EOF
		} else if message.Flags&unix.MSG_TRUNC != 0 {
			length = 0
		}
		header := min(length, len(frame.Header))
		frame.Header, frame.Data = frame.Header[:header], frame.Data[:length-header]
	}
	return n, err
}

func (s *socket) Write(frames []Frame) error {
	for len(frames) > 0 {
		n, err := s.writing.transfer(unix.SYS_SENDMMSG, unix.MSG_NOSIGNAL, frames, s.raw.Write)
		if err != nil {
			return err
		}
		frames = frames[n:]
	}
	return nil
}
