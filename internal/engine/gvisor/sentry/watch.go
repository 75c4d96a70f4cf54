package sentry

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/fspath"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/gofer"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"lull/internal/engine/control"
)

// gVisor's inotify hears only of the guest's own edits. So a watch in the workspace
// is put, not on the file, but on a target that is given the host's events for it.

// hostWatches is global because targets enter it as gVisor loads them.
var hostWatches = struct {
	// mu keeps targets in step with the keeper's watches. It is never held to notify.
	mu      sync.Mutex
	keeper  control.Conn
	targets map[uint64]*watchTarget
}{targets: map[uint64]*watchTarget{}}

// divertWatches takes over inotify_add_watch, before any guest runs.
func divertWatches(keeper control.Conn) {
	hostWatches.keeper = keeper
	wrapSystemCall(unix.SYS_INOTIFY_ADD_WATCH, func(stock kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			switch wd, err := addHostWatch(t, args); {
			case err == nil:
				return uintptr(wd), nil, nil
			case errors.Is(err, unix.ENOSPC):
				return 0, nil, linuxerr.ENOSPC
			}
			// gVisor explains a bad call, and watches what is not the host's.
			return stock(t, number, args)
		}
	})
}

func addHostWatch(t *kernel.Task, args arch.SyscallArguments) (wd int32, err error) {
	file, mask := t.GetFile(args[0].Int()), args[2].Uint()
	if file == nil {
		return 0, unix.EBADF
	}
	defer file.DecRef(t)
	inotify, ok := file.Impl().(*vfs.Inotify)
	name, err := t.CopyInString(args[1].Pointer(), linux.PATH_MAX)
	if !ok || err != nil || name == "" || mask&linux.ALL_INOTIFY_BITS == 0 {
		return 0, unix.EINVAL
	}
	path, err := pathInWorkspace(t, name, mask)
	if err != nil {
		return 0, err
	}

	t.UninterruptibleSleepStart()
	defer t.UninterruptibleSleepFinish()
	hostWatches.mu.Lock()
	defer hostWatches.mu.Unlock()
	reply, _, err := hostWatches.keeper.Call(context.Background(), control.Request{Op: control.OpWatch, Watch: &control.Watch{Path: []byte(path), Mask: mask}})
	if err != nil {
		return 0, err
	}
	if hostWatches.targets[reply.Watch] == nil {
		hostWatches.targets[reply.Watch] = newWatchTarget(reply.Watch)
	}
	return inotify.AddWatch(&hostWatches.targets[reply.Watch].dentry, mask), nil
}

// pathInWorkspace looks name up as inotify does, and fails if it leads elsewhere.
func pathInWorkspace(t *kernel.Task, name string, mask uint32) (string, error) {
	root, cwd := t.FSContext().RootDirectory(), t.FSContext().WorkingDirectory()
	defer root.DecRef(t)
	defer cwd.DecRef(t)
	op := vfs.PathOperation{Root: root, Start: cwd, Path: fspath.Parse(name), FollowFinalSymlink: mask&linux.IN_DONT_FOLLOW == 0}
	op.Path.Dir = op.Path.Dir || mask&linux.IN_ONLYDIR != 0
	if op.Path.Absolute {
		op.Start = root
	}
	found, err := t.Kernel().VFS().GetDentryAt(t, t.Credentials(), &op, &vfs.GetDentryOptions{})
	if err != nil {
		return "", err
	}
	defer found.DecRef(t)
	fs := found.Mount().Filesystem()
	if fs.FilesystemType().Name() != gofer.Name || found.Dentry().IsDead() ||
		private(reflect.ValueOf(fs.Impl()), "iopts", "UniqueID", "Path").String() != workspace {
		return "", unix.EXDEV
	}
	return t.Kernel().VFS().PathnameInFilesystem(t, found)
}

// notify queues events for the guest's watchers.
func notify(k *kernel.Kernel, events []control.Event) {
	ctx := k.SupervisorContext()
	for _, e := range events {
		hostWatches.mu.Lock()
		target := hostWatches.targets[e.Watch]
		if e.Mask == linux.IN_IGNORED {
			delete(hostWatches.targets, e.Watch)
		} else if target == nil {
			// The keeper may have been saved before it heard.
			unwatch(e.Watch)
		}
		hostWatches.mu.Unlock()
		switch {
		case e.Mask == linux.IN_Q_OVERFLOW:
			notifyOverflow()
		case target == nil:
		case e.Mask == linux.IN_IGNORED:
			target.watches.HandleDeletion(ctx)
		default:
			target.watches.Notify(ctx, string(e.Name), e.Mask, e.Cookie, vfs.InodeEvent, false)
		}
	}
}

// notifyOverflow tells each watcher that it has missed events. gVisor has no call
// for that, so a watch is made up that has the event's descriptor, -1.
func notifyOverflow() {
	watchers := map[*vfs.Inotify]bool{}
	hostWatches.mu.Lock()
	for _, target := range hostWatches.targets {
		watches := reflect.ValueOf(&target.watches)
		lock := private(watches, "mu").Addr().Interface().(sync.Locker)
		lock.Lock()
		for _, watch := range private(watches, "ws").Interface().(map[uint64]*vfs.Watch) {
			watchers[private(reflect.ValueOf(watch), "owner").Interface().(*vfs.Inotify)] = true
		}
		lock.Unlock()
	}
	hostWatches.mu.Unlock()
	for inotify := range watchers {
		watch := new(vfs.Watch)
		private(reflect.ValueOf(watch), "owner").Set(reflect.ValueOf(inotify))
		private(reflect.ValueOf(watch), "wd").SetInt(-1)
		private(reflect.ValueOf(watch), "mask").Set(reflect.ValueOf(atomicbitops.FromUint32(linux.IN_Q_OVERFLOW)))
		watch.Notify("", linux.IN_Q_OVERFLOW, 0)
	}
}
