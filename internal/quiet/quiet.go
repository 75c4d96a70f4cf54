// Package quiet reads and writes files that do not block, without telling Go's runtime.
//
// An ordinary system call wakes the runtime's monitor thread, which costs more than a small
// message does, and under gVisor more than a key's whole journey.
package quiet

import (
	"cmp"
	"io"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// transfer makes one read or write, once when says that the file is ready.
func transfer(call uintptr, when func(func(uintptr) bool) error, p []byte) (int, error) {
	var n uintptr
	var errno unix.Errno
	err := when(func(fd uintptr) bool {
		for errno = unix.EINTR; errno == unix.EINTR; {
			n, _, errno = unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		}
		return errno != unix.EAGAIN
	})
	if err == nil && errno != 0 {
		err = errno
	}
	if err != nil || n == 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	return int(n), nil
}

// Read is f.Read.
func Read(f syscall.Conn, p []byte) (int, error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	return transfer(unix.SYS_READ, raw.Read, p)
}

// Write writes all of p.
func Write(f syscall.Conn, p []byte) error {
	raw, err := f.SyscallConn()
	for n := 0; err == nil && len(p) > 0; p = p[n:] {
		n, err = transfer(unix.SYS_WRITE, raw.Write, p)
	}
	return err
}
