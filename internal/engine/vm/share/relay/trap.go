package relay

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
)

// Linux's inotify hears only of the guest's own edits. So each inotify_add_watch is trapped, and a
// watch in the shared folder is put on a shadow, which is given the host's events for the file.

// TrapWatches has this process and all that it starts wait, in each inotify_add_watch, for whoever
// gives the returned descriptor to ServeWatches.
func TrapWatches() (int, error) {
	const load, unless, give = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: load, K: 4}, {Code: unless, K: unix.AUDIT_ARCH_X86_64, Jf: 3},
		{Code: load, K: 0}, {Code: unless, K: unix.SYS_INOTIFY_ADD_WATCH, Jf: 1},
		{Code: give, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: give, K: unix.SECCOMP_RET_ALLOW},
	}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW |
		unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}

// call is a trapped inotify_add_watch, as struct seccomp_notif has it.
type call struct {
	id                  uint64
	thread, _           uint32
	_                   [2]uint64
	inotify, path, mask uint64
	_                   [3]uint64
}

// outcome is struct seccomp_notif_resp.
type outcome struct {
	id     uint64
	result int64
	code   int32
	flags  uint32
}

func ioctl[T any](fd int, request uintptr, arg *T) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg)))
	return errno
}

// errNotShared leaves a call to the kernel, which explains a bad one and watches what is not the host's.
var errNotShared = errors.New("not the host's")

// ServeWatches returns once no process is left that could be trapped.
func (r *Relay) ServeWatches(trap int) {
	calls := make(chan call)
	defer close(calls)
	for {
		var c call
		if ioctl(trap, unix.SECCOMP_IOCTL_NOTIF_RECV, &c) != 0 {
			polled := []unix.PollFd{{Fd: int32(trap), Events: unix.POLLIN}}
			if _, _ = unix.Poll(polled, -1); polled[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0 {
				return
			}
			continue
		}
		select {
		case calls <- c:
		default:
			// A path may lead into a file system that is slow to answer.
			go r.answerCalls(trap, c, calls)
		}
	}
}

// answerCalls takes its thread for good, since it changes that thread's root.
func (r *Relay) answerCalls(trap int, first call, calls <-chan call) {
	runtime.LockOSThread()
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	defer func() { _ = unix.Close(root) }()
	usable := err == nil && unix.Unshare(unix.CLONE_FS) == nil
	for c, more := first, true; more; c, more = <-calls {
		wd, err := -1, errNotShared
		if usable {
			wd, err = r.addWatch(c, root)
		}
		out := outcome{id: c.id, result: int64(wd)}
		if errno, ok := errors.AsType[unix.Errno](err); ok {
			out.code = -int32(errno)
		} else if err != nil {
			out.result, out.flags = 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		// This fails if the caller has been killed.
		_ = ioctl(trap, unix.SECCOMP_IOCTL_NOTIF_SEND, &out)
	}
}

func (r *Relay) addWatch(c call, root int) (wd int, err error) {
	file, err := c.open(root)
	if err != nil {
		return -1, errNotShared
	}
	defer func() { _ = unix.Close(file) }()
	device, isDir, err := identify(file)
	if err != nil || device != r.number || c.mask&unix.IN_ALL_EVENTS == 0 {
		return -1, errNotShared
	}
	handle, _, err := unix.NameToHandleAt(file, "", unix.AT_EMPTY_PATH)
	if err != nil {
		return -1, errNotShared
	}
	node := uint64(binary.NativeEndian.Uint32(handle.Bytes()))<<32 | uint64(binary.NativeEndian.Uint32(handle.Bytes()[4:]))
	const justThread = unix.O_EXCL
	thread, err := unix.PidfdOpen(int(c.thread), justThread)
	if err != nil {
		return -1, errNotShared
	}
	defer func() { _ = unix.Close(thread) }()
	inotify, err := unix.PidfdGetfd(thread, int(int32(c.inotify)), 0)
	if err != nil {
		return -1, errNotShared
	}
	defer func() { _ = unix.Close(inotify) }()
	return r.shadows.add(inotify, fuse.WatchIn{Node: node, Mask: uint32(c.mask)}, isDir)
}

// open returns an O_PATH descriptor of what the caller names, if it may read that. ownRoot is this thread's.
func (c call) open(ownRoot int) (file int, err error) {
	path, err := c.readPath()
	if err != nil {
		return -1, err
	}
	about := "/proc/" + strconv.Itoa(int(c.thread))
	var caller unix.Stat_t
	if err := unix.Stat(about, &caller); err != nil {
		return -1, err
	}
	cwd, err := unix.Open(about+"/cwd", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(cwd) }()
	if err := unix.Chroot(about + "/root"); err != nil {
		return -1, err
	}
	defer func() { _, _, _, _ = unix.Setfsuid(0), unix.Setfsgid(0), unix.Fchdir(ownRoot), unix.Chroot(".") }()
	_, _ = unix.Setfsgid(int(caller.Gid)), unix.Setfsuid(int(caller.Uid))
	flags := unix.O_PATH | unix.O_CLOEXEC
	if c.mask&unix.IN_DONT_FOLLOW != 0 {
		flags |= unix.O_NOFOLLOW
	}
	if file, err = unix.Openat(cwd, path, flags, 0); err != nil {
		return -1, err
	}
	if err = unix.Faccessat2(file, "", unix.R_OK, unix.AT_EMPTY_PATH|unix.AT_EACCESS); err != nil {
		_ = unix.Close(file)
	}
	return file, err
}

func (c call) readPath() (string, error) {
	var path [unix.PathMax]byte
	// The second page may not be mapped.
	first := len(path) - int(c.path%unix.PathMax)
	size, err := unix.ProcessVMReadv(int(c.thread), []unix.Iovec{{Base: &path[0], Len: unix.PathMax}},
		[]unix.RemoteIovec{{Base: uintptr(c.path), Len: first}, {Base: uintptr(c.path) + uintptr(first), Len: len(path) - first}}, 0)
	text, _, ended := bytes.Cut(path[:max(size, 0)], []byte{0})
	if err == nil && !ended {
		err = unix.ENAMETOOLONG
	}
	return string(text), err
}
