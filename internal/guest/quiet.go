package guest

import (
	"cmp"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An ordinary system call wakes Go's monitor thread, whose own calls then cost a guest more
// than a key's whole journey. A call that never waits need not tell the runtime.

// quietly makes one read or write, once when says that the file is ready.
func quietly(call uintptr, when func(func(uintptr) bool) error, p []byte) (int, error) {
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

func readQuietly(f *os.File, p []byte) (int, error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	return quietly(unix.SYS_READ, raw.Read, p)
}

func writeQuietly(f *os.File, p []byte) error {
	raw, err := f.SyscallConn()
	for n := 0; err == nil && len(p) > 0; p = p[n:] {
		n, err = quietly(unix.SYS_WRITE, raw.Write, p)
	}
	return err
}
