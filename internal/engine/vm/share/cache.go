package share

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
	"lull/internal/engine/watch"
)

// The guest's kernel may keep what it learns of a folder only while the host's watches that folder.
// Whatever then changes there is announced as stale.

const (
	// life, in seconds, is a backstop for the few changes that inotify does not report.
	life = 60
	// maxCached bounds the watches, which come out of what the host allows one user.
	maxCached = 8192
	// window is how many announcements the guest may be behind before the next is held back.
	window = 4

	entryEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
)

type cache struct {
	inotify int // -1 if nothing can be watched
	file    *os.File
	byWatch map[int32]*node
	// touched is what the current request has changed.
	touched []*node
	// leaving is the folder that the latest rename, of that cookie, took from its name.
	leaving       *node
	leavingCookie uint32

	// These have yet to be announced.
	staleEntries map[entry]bool
	staleNodes   map[uint64]bool
	prune        bool
	crowding     int

	announced, acknowledged uint64
	// behind holds from before an event is read until the guest has taken it in.
	behind atomic.Bool
	events [16 << 10]byte
}

type entry struct {
	dir  uint64
	name string
}

// stamp changes when a file's contents do.
type stamp struct {
	size              uint64
	modified, changed unix.StatxTimestamp
}

func (n *node) entryLife() uint64 {
	if n == nil || n.watch == 0 {
		return 0
	}
	return life
}

func (n *node) attrLife(st unix.Statx_t) uint64 {
	if n.isDir() {
		return n.entryLife()
	} else if st.Nlink != 1 {
		// It can be changed by a name in another folder.
		return 0
	}
	return n.parent.entryLife()
}

// startCache does its best: without a watch all is still correct, but slower.
func (s *Server) startCache() {
	c := &s.cache
	if unix.Fchdir(s.folder.ProcSelfFD) != nil {
		return
	}
	fd, err := unix.InotifyInit1(watch.InitFlags)
	if err != nil {
		return
	}
	c.inotify, c.file, c.byWatch = fd, os.NewFile(uintptr(fd), "inotify"), map[int32]*node{}
	if conn, err := c.file.SyscallConn(); err == nil {
		go func() { _ = conn.Read(func(uintptr) bool { s.pump(); return false }) }()
	}
}

// pump empties the host's queue, as fast as the guest can follow.
func (s *Server) pump() {
	for more := true; more; {
		s.inTurn(func() {
			for s.frozen || s.cache.announced-s.cache.acknowledged >= window {
				s.changed.Wait()
			}
			more = s.notice()
		})
	}
}

// isLocal reports whether every change to such a file system passes through this kernel.
func isLocal(fileSystem int64) bool {
	const zfs = 0x2fc12fc1
	return slices.Contains([]int64{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, zfs,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
	}, fileSystem)
}

// watch reports whether it has begun to watch n, which is at fd.
func (s *Server) watch(n *node, fd int) bool {
	c := &s.cache
	if c.inotify < 0 || !n.isDir() || n.watch != 0 || n.remote || n.pin.Floats() {
		return false
	}
	if len(c.byWatch) >= maxCached {
		s.crowded()
		return false
	}
	var st unix.Statfs_t
	if n.remote = unix.Fstatfs(fd, &st) != nil || !isLocal(st.Type); n.remote {
		return false
	}
	wd, err := unix.InotifyAddWatch(c.inotify, strconv.Itoa(fd), entryEvents|unix.IN_MODIFY|unix.IN_ATTRIB|unix.IN_CLOSE_WRITE|unix.IN_EXCL_UNLINK)
	if err != nil {
		s.crowded()
		return false
	}
	if other := c.byWatch[int32(wd)]; other != nil {
		// The folder has been moved, or is mounted twice.
		if _, attached := other.names(); attached {
			return false
		}
		other.watch = 0
	}
	n.watch, c.byWatch[int32(wd)] = int32(wd), n
	return true
}

func (s *Server) unwatch(n *node) {
	if n.watch != 0 {
		_, _ = unix.InotifyRmWatch(s.cache.inotify, uint32(n.watch))
		delete(s.cache.byWatch, n.watch)
		n.watch = 0
	}
}

// crowded notes that something is running out, and now and then has the guest prune.
func (s *Server) crowded() {
	if s.cache.crowding++; s.cache.crowding%maxCached == 0 {
		s.cache.prune = true
	}
}

func (s *Server) touch(nodes ...*node) { s.cache.touched = append(s.cache.touched, nodes...) }

// notice announces the host's changes, and reports whether there may be more.
func (s *Server) notice() (more bool) {
	c := &s.cache
	c.behind.Store(true)
	defer s.announce()
	// This is more than a queue holds by default, and ends a read that the host's writers keep going.
	for range 512 {
		size, _ := unix.Read(c.inotify, c.events[:])
		if size <= 0 {
			return false
		}
		for r := (&fuse.Request{Rest: c.events[:size]}); len(r.Rest) > 0; {
			e := fuse.Take[[4]uint32](r)
			name := string(bytes.TrimRight(r.Rest[:e[3]], "\x00"))
			r.Rest = r.Rest[e[3]:]
			s.noticeOne(c.byWatch[int32(e[0])], e[1], e[2], name)
		}
	}
	return true
}

func (s *Server) noticeOne(dir *node, mask, cookie uint32, name string) {
	c := &s.cache
	changed := func(n *node) {
		if n != nil && !slices.Contains(c.touched, n) {
			s.invalidate(n)
		}
	}
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		s.distrust()
	case dir == nil:
	case mask&unix.IN_IGNORED != 0:
		s.unwatch(dir)
		changed(dir)
	case name == "" || dir.pin.Child(name) != nil:
		changed(dir)
	case mask&entryEvents == 0:
		changed(dir.children[name])
	default:
		changed(dir)
		if n := dir.children[name]; n != nil {
			if f, err := s.findByName(n); err == nil {
				f.Close()
				changed(n)
			} else if mask&unix.IN_MOVED_FROM != 0 && n.isDir() {
				c.leaving, c.leavingCookie = n, cookie
			}
		}
		if dir.children[name] == nil && mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 {
			s.expire(dir.id, name)
			// Programs that work in a folder go along with it. findByName checks that it is the same.
			if n := c.leaving; n != nil && n.parent == nil && cookie == c.leavingCookie {
				s.attach(n, dir, name)
			}
		}
	}
}

// distrust has the guest drop all that it has learned.
func (s *Server) distrust() {
	s.cache.prune = true
	for _, n := range s.nodes {
		s.invalidate(n)
	}
}

func (s *Server) expire(dir uint64, name string) {
	if s.cache.staleEntries == nil {
		s.cache.staleEntries = map[entry]bool{}
	}
	s.cache.staleEntries[entry{dir, name}] = true
}

// invalidate also expires n's name, since that waits for a lookup whose answer is on its way.
func (s *Server) invalidate(n *node) {
	if n.name != "" {
		s.expire(n.parentID, n.name)
	}
	if s.cache.staleNodes == nil {
		s.cache.staleNodes = map[uint64]bool{}
	}
	s.cache.staleNodes[n.id] = true
}

// announce tells the guest what is stale.
func (s *Server) announce() {
	c := &s.cache
	if s.drained {
		return
	}
	if c.prune {
		s.post(fuse.Prune)
	}
	var batch []byte
	postIfOver := func(size int) {
		if len(batch) > size {
			c.announced++
			s.post(fuse.Stale, fuse.Bytes(new(c.announced)), batch)
			batch = nil
		}
	}
	for e := range c.staleEntries {
		batch = fuse.AppendExpiry(batch, e.dir, e.name)
		postIfOver(fuse.MaxData / 2)
	}
	for id := range c.staleNodes {
		batch = fuse.AppendInvalidation(batch, id, true)
		postIfOver(fuse.MaxData / 2)
	}
	postIfOver(0)
	c.prune, c.staleEntries, c.staleNodes = false, nil, nil
	c.behind.Store(c.acknowledged < c.announced)
}

func (s *Server) acknowledge(serial uint64) {
	c := &s.cache
	c.acknowledged = min(max(c.acknowledged, serial), c.announced)
	c.behind.Store(c.acknowledged < c.announced)
	s.changed.Broadcast()
}

// CatchUp returns once the guest's programs can see all that the host has done so far, or are frozen.
// It comes before anything that could tell them of a change in another way.
func (s *Server) CatchUp() {
	c := &s.cache
	if c.inotify < 0 {
		return
	}
	if waiting, err := unix.Ppoll([]unix.PollFd{{Fd: int32(c.inotify), Events: unix.POLLIN}}, new(unix.Timespec), nil); waiting == 0 && err == nil && !c.behind.Load() {
		return
	}
	var serial uint64
	s.inTurn(func() {
		if !s.frozen {
			s.notice()
		}
		serial = c.announced
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for c.acknowledged < serial && !s.frozen {
		s.changed.Wait()
	}
}
