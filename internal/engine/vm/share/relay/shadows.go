package relay

import (
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
)

// shadows is a FUSE file system that only the init can reach, and that it serves itself. Each
// watched file has a shadow there, at the top. Any change succeeds, raises its event, and is forgotten.
type shadows struct {
	tell    func(kind byte, body []byte)
	answers chan fuse.WatchOut

	// adding lets one watch at a time begin or end. It guards mount, and comes before mu.
	adding sync.Mutex
	mount  int // -1 until needed

	mu              sync.Mutex
	byWatch, byNode map[uint64]*shadow
	lastNode        uint64
	// present is the one other name that a lookup finds.
	present entry

	replays chores
	backlog atomic.Int64
	// overflowing means that the backlog has an overflow, which stands for the events that were dropped.
	overflowing atomic.Bool
}

type shadow struct {
	watch, node uint64
	// lookups falls to 0 when the kernel drops the shadow, which after a prune only a watch prevents.
	lookups uint64
	deleted bool
}

type entry struct {
	dir   uint64
	name  string
	isDir bool
}

func (s *shadow) name() string { return strconv.FormatUint(s.node, 10) }

func (ss *shadows) init(tell func(byte, []byte)) {
	ss.tell, ss.answers, ss.mount = tell, make(chan fuse.WatchOut, 1), -1
	ss.byWatch, ss.byNode = map[uint64]*shadow{}, map[uint64]*shadow{}
}

// newNode returns an id that is odd for a folder, as the top's is.
func (ss *shadows) newNode(isDir bool) uint64 {
	if ss.lastNode += 2; isDir {
		return ss.lastNode + 1
	}
	return ss.lastNode
}

// add is inotify_add_watch for a node of the shared folder. It changes the thread's working folder.
func (ss *shadows) add(inotify int, in fuse.WatchIn, isDir bool) (wd int, err error) {
	ss.adding.Lock()
	defer ss.adding.Unlock()
	if ss.mount < 0 {
		d, mount, err := mountFUSE()
		if err != nil {
			return -1, errNotShared
		}
		ss.mount = mount
		go d.serve(8<<10, func(request []byte) { ss.serve(d, fuse.Parse(request)) })
	}
	mask := in.Mask
	if mask&unix.IN_OPEN != 0 {
		// An open is replayed along with its close.
		in.Mask |= unix.IN_CLOSE
	}
	ss.tell(fuse.Watch, fuse.Bytes(&in))
	out := <-ss.answers
	if unix.Errno(out.Errno) == unix.ENOSPC {
		return -1, unix.ENOSPC
	} else if out.Errno != 0 {
		return -1, errNotShared
	}
	ss.mu.Lock()
	s := ss.byWatch[out.Watch]
	if s == nil {
		s = &shadow{watch: out.Watch, node: ss.newNode(isDir)}
		ss.byWatch[s.watch], ss.byNode[s.node] = s, s
	}
	ss.mu.Unlock()
	if err = unix.Fchdir(ss.mount); err == nil {
		wd, err = unix.InotifyAddWatch(inotify, s.name(), mask)
	}
	if prune(ss.mount); err != nil {
		go ss.release(s)
	}
	return wd, err
}

// release ends the host's watch, unless the kernel has s.
func (ss *shadows) release(s *shadow) {
	ss.adding.Lock()
	defer ss.adding.Unlock()
	ss.mu.Lock()
	unused, current := s.lookups == 0, ss.byWatch[s.watch] == s
	if unused {
		if delete(ss.byNode, s.node); current {
			delete(ss.byWatch, s.watch)
		}
	}
	ss.mu.Unlock()
	if unused && current {
		ss.tell(fuse.Unwatch, fuse.Bytes(&s.watch))
	}
}

func (ss *shadows) serve(d device, r *fuse.Request) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	var reply []byte
	var errno unix.Errno
	switch r.Op {
	case fuse.Init:
		reply = fuse.Bytes(&fuse.InitOut{Major: fuse.Major, Minor: fuse.Minor})
	case fuse.Forget, fuse.BatchForget:
		for _, forgotten := range r.Forgotten() {
			if s := ss.byNode[forgotten.Node]; s != nil {
				if s.lookups -= forgotten.Count; s.lookups == 0 {
					go ss.release(s)
				}
			}
		}
		return
	case fuse.Interrupt:
		return
	case fuse.Lookup:
		reply = ss.entry(ss.lookUp(r.Node, r.Text()))
	case fuse.Mknod, fuse.Mkdir:
		reply = ss.entry(ss.newNode(r.Op == fuse.Mkdir))
	case fuse.GetAttr, fuse.SetAttr:
		reply = fuse.Bytes(&fuse.AttrOut{Attr: ss.describe(r.Node)})
	case fuse.Unlink, fuse.Rmdir, fuse.Rename:
	default:
		errno = unix.ENOSYS
	}
	d.write(fuse.AppendOut(nil, r.Unique, -int32(errno), reply))
}

// lookUp returns 0 for a missing name.
func (ss *shadows) lookUp(dir uint64, name string) uint64 {
	if dir == ss.present.dir && name == ss.present.name {
		return ss.newNode(ss.present.isDir)
	}
	node, _ := strconv.ParseUint(name, 10, 64)
	if s := ss.byNode[node]; s != nil && dir == fuse.RootID {
		s.lookups++
		return node
	}
	return 0
}

func (ss *shadows) entry(node uint64) []byte {
	return fuse.Bytes(&fuse.EntryOut{Node: node, Attr: ss.describe(node)})
}

func (ss *shadows) describe(node uint64) fuse.Attr {
	attr := fuse.Attr{Inode: node, Mode: unix.S_IFREG | 0o777, Links: 1}
	if node%2 == 1 {
		attr.Mode = unix.S_IFDIR | 0o777
	}
	if s := ss.byNode[node]; s != nil && s.deleted {
		attr.Links = 0
	}
	return attr
}
