package control

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Inherit lists a child's descriptors: stdin, stdout and stderr, then conn at FD.
//
// It also places a spare descriptor high up. The kernel then sizes the child's
// table before the child has threads; growing it later would stall the child for
// a grace period each time.
func Inherit(stdin, stdout, stderr, conn *os.File) []uintptr {
	fds := make([]uintptr, 1000)
	for i := range fds {
		fds[i] = ^uintptr(0)
	}
	fds[0], fds[1], fds[2], fds[FD], fds[len(fds)-1] = stdin.Fd(), stdout.Fd(), stderr.Fd(), conn.Fd(), stdin.Fd()
	return fds
}

// Inherited returns the connection that the parent passed with Inherit. It
// blocks in the kernel, since a busy Go process may not ask its poller for 10 ms.
func Inherited() Conn {
	unix.CloseOnExec(FD)
	return Conn{os.NewFile(FD, "control")}
}

// DetachedTree returns a copy of the mount of dir, rooted at dir and attached
// nowhere, so that ".." leads no higher.
func DetachedTree(dirFD int, path string, flags uint) (int, error) {
	fd, err := unix.OpenTree(dirFD, path, flags|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return -1, &os.PathError{Op: "open_tree", Path: path, Err: err}
	}
	return fd, nil
}

// KeepOnly drops every other capability, on every thread.
func KeepOnly(capabilities ...int) error {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := new([2]unix.CapUserData)
	for _, c := range capabilities {
		sets[c/32].Effective |= 1 << (c % 32)
		sets[c/32].Permitted |= 1 << (c % 32)
	}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0)
	runtime.KeepAlive(header)
	runtime.KeepAlive(sets)
	if errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
}

// FileCapabilities let a process act on files for any of the guest's users.
var FileCapabilities = []int{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_FOWNER, unix.CAP_FSETID}

// ShutdownSignals reach every process of a machine that is shutting down. A
// sandbox's processes ignore them, and so live until the host has saved it.
var ShutdownSignals = []os.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP}
