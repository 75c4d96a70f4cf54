// Package relay is the guest's end of a shared folder. It runs in the machine's init, and passes
// messages between the kernel and the server.
package relay

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/vm/share"
	"lull/internal/engine/vm/share/fuse"
	"lull/internal/link"
)

// Relay is one mount. Calls of Flush, Hold and Thaw must not overlap.
type Relay struct {
	dir    string
	device device
	// mount is the top, whose device is number. covered is the folder beneath it.
	mount, covered int
	number         uint64
	// chores are what may wait for the server, so that Receive need not.
	chores  chores
	writes  atomic.Uint64
	shadows shadows

	// sending guards send, and is kept from Hold until Thaw.
	sending sync.Mutex
	send    func(parts ...[]byte) error
	held    bool
	// alone means that this process has become the server, with what bequest held.
	alone   bool
	bequest bytes.Buffer
}

// Mount mounts the folder on dir. Nothing is sent until Start.
func Mount(dir string, send func(parts ...[]byte) error) (r *Relay, err error) {
	r = &Relay{dir: dir, send: send}
	r.shadows.init(r.tell)
	if r.covered, err = control.DetachedTree(unix.AT_FDCWD, dir, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	if r.device, r.mount, err = mountFUSE("default_permissions"); err != nil {
		return nil, err
	}
	if r.number, _, err = identify(r.mount); err != nil {
		return nil, err
	}
	// Without this it only reads ahead in smaller pieces.
	_ = os.WriteFile(fmt.Sprintf("/sys/class/bdi/0:%d/read_ahead_kb", unix.Minor(r.number)), fmt.Append(nil, fuse.MaxData>>10), 0)
	return r, os.NewSyscallError("move_mount", unix.MoveMount(r.mount, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// identify asks no server.
func identify(fd int) (device uint64, isDir bool, err error) {
	var st unix.Statx_t
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &st)
	return unix.Mkdev(st.Dev_major, st.Dev_minor), st.Mode&unix.S_IFMT == unix.S_IFDIR, os.NewSyscallError("statx", err)
}

// Start comes once what the server sends reaches Receive.
func (r *Relay) Start() {
	go r.device.serve(fuse.MaxData, func(request []byte) {
		if fuse.Parse(request).Op == fuse.Write {
			r.writes.Add(1)
		}
		r.tell(fuse.Kernel, request)
	})
}

func (r *Relay) tell(kind byte, body []byte) {
	r.sending.Lock()
	defer r.sending.Unlock()
	// This fails only as the machine ends.
	_ = r.send([]byte{kind}, body)
}

// Receive takes a message from the server, which is good only during the call. It never waits.
func (r *Relay) Receive(message []byte) {
	switch body := message[1:]; message[0] {
	case fuse.Kernel:
		r.device.write(body)
	case fuse.Stale:
		body = bytes.Clone(body)
		r.chores.add(func() {
			r.device.writeEach(body[8:])
			r.tell(fuse.Stale, body[:8])
		})
	case fuse.Prune:
		r.chores.add(func() { prune(r.mount) })
	case fuse.Watch:
		r.shadows.answers <- fuse.Take[fuse.WatchOut](&fuse.Request{Rest: body})
	case fuse.Events:
		// A watcher must find what it is told of.
		events := r.shadows.parse(body)
		r.chores.add(func() { r.shadows.queue(events) })
	case fuse.Handover:
		r.bequest.Write(body)
	}
}

// Flush returns once the server has all that frozen programs have written, and knows what they hold.
func (r *Relay) Flush() {
	if r.held {
		return
	}
	prune(r.mount)
	// No call waits for all of a FUSE mount's writes. But requests are answered in order, and an
	// answer queues any write that was waiting for it, which the next round then sees.
	for quiet := 0; quiet < 2; quiet++ {
		before := r.writes.Load()
		_ = unix.Fstatfs(r.mount, new(unix.Statfs_t))
		if r.writes.Load() != before {
			quiet = -1
		}
	}
}

// Hold sends the keeper nothing more until Thaw, by when there may be another server.
func (r *Relay) Hold() {
	if !r.held && !r.alone {
		r.sending.Lock()
		r.held = true
	}
}

// Thaw returns once the kernel knows what the host has changed. shared is false if the keeper no
// longer has a folder.
func (r *Relay) Thaw(shared bool) (err error) {
	if r.held {
		if !shared {
			err = r.serveAlone()
		}
		r.held = false
		r.sending.Unlock()
	}
	r.chores.await()
	return err
}

// serveAlone has the mount show the folder beneath it, so that programs which work there carry on.
func (r *Relay) serveAlone() error {
	opts := share.Options{Root: r.covered, KeepOwner: true, Send: func(parts ...[]byte) error { r.Receive(bytes.Join(parts, nil)); return nil }}
	var errs [3]error
	opts.ProcSelfFD, errs[0] = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0)
	opts.Attic, errs[1] = control.Mount("tmpfs", 0)
	errs[2] = unix.Fchownat(r.covered, "", link.WorkspaceOwner, link.WorkspaceOwner, unix.AT_EMPTY_PATH)
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20})
	unix.Umask(0)
	var server *share.Server
	err := errors.Join(errs[:]...)
	if err == nil {
		server, err = share.New(opts, &r.bequest)
	}
	r.bequest, r.alone = bytes.Buffer{}, true
	if err != nil {
		// Only what is already open or worked in is then cut off.
		return errors.Join(fmt.Errorf("take over the shared folder: %w", err), unix.Unmount(r.dir, unix.MNT_FORCE|unix.MNT_DETACH))
	}
	r.send = func(parts ...[]byte) error { server.Receive(bytes.Join(parts, nil)); return nil }
	server.Thaw()
	return nil
}
