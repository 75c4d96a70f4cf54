package splice

import (
	"io"
	"net"
	"syscall"
	"unsafe"
)

// quietConn makes its calls, which never wait, without telling the runtime. That would wake
// its monitor thread for each message, and waking a thread costs more than the message.
type quietConn struct {
	*net.TCPConn
	raw syscall.RawConn
}

func quieten(c io.ReadWriteCloser) io.ReadWriteCloser {
	if tcp, ok := c.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return quietConn{tcp, raw}
		}
	}
	return c
}

func transfer(when func(func(uintptr) bool) error, call uintptr, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := when(func(fd uintptr) bool {
		n, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		return errno != syscall.EAGAIN
	})
	if err == nil && errno != 0 {
		err = errno
	}
	if err != nil {
		return 0, err
	}
	return int(n), nil
}

func (c quietConn) Read(p []byte) (int, error) {
	n, err := transfer(c.raw.Read, syscall.SYS_READ, p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c quietConn) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var wrote int
		wrote, err = transfer(c.raw.Write, syscall.SYS_WRITE, p[n:])
		n += wrote
	}
	return n, err
}
