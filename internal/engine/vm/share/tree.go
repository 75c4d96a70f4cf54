package share

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/engine/folder"
	"lull/internal/engine/vm/share/fuse"
)

const (
	// maxNodes bounds the tree. The guest is asked to prune well before that.
	maxNodes = 1 << 18
	// maxDepth bounds the work of finding a node. What is deeper counts as deleted.
	maxDepth = 2048
)

// node is one name of a file that the guest's kernel knows. It holds no descriptor while the file
// is at that name.
type node struct {
	id uint64
	// parent is nil at the top, and for a node that has lost its name. parentID and name are then the last.
	parent   *node
	parentID uint64
	name     string
	children map[string]*node

	mode     uint32
	identity identity
	pin      *folder.Pin
	// lookups counts the entries that the guest has been given, and has not forgotten.
	lookups uint64
	handles map[*handle]bool

	// kept is an O_PATH descriptor of a file with no name, or -1.
	kept int
	// private marks a file that only the guest has: one that it deleted, or a stand-in.
	private bool
	// size is what a file had when its contents were lost.
	size int64

	watch  int32 // of the cache, or 0
	remote bool  // whether its file system may change unnoticed
	opened stamp // as of the latest open
}

type identity struct {
	inode uint64
	born  unix.StatxTimestamp
}

func (n *node) fileType() uint32 { return n.mode & unix.S_IFMT }
func (n *node) isDir() bool      { return n.fileType() == unix.S_IFDIR }

func (n *node) is(st unix.Statx_t) bool {
	return n.id == fuse.RootID || n.pin != nil || n.identity == identity{st.Ino, st.Btime} && (guestMode(n.mode)^guestMode(uint32(st.Mode)))&unix.S_IFMT == 0
}

func (n *node) become(st unix.Statx_t) {
	n.mode, n.identity = uint32(st.Mode), identity{st.Ino, st.Btime}
}

// names returns the way to n from the top, if there is one.
func (n *node) names() (names []string, attached bool) {
	for ; n.parent != nil && len(names) < maxDepth; n = n.parent {
		names = append(names, n.name)
	}
	slices.Reverse(names)
	return names, n.id == fuse.RootID
}

func (n *node) path() string {
	names, _ := n.names()
	return "/" + strings.Join(names, "/")
}

// tree holds each node that the guest knows or has open, and those above them.
type tree struct {
	nodes    map[uint64]*node
	lastNode uint64
}

func (s *Server) plant() {
	s.nodes = map[uint64]*node{fuse.RootID: {id: fuse.RootID, mode: unix.S_IFDIR | 0o755, pin: s.folder.Pins, kept: -1}}
	s.lastNode = fuse.RootID
}

// child returns the node of name in dir, which st describes. The caller goes on to count a lookup.
func (s *Server) child(dir *node, name string, st unix.Statx_t) (*node, error) {
	old := dir.children[name]
	if old != nil && old.is(st) {
		return old, nil
	} else if old != nil {
		s.lose(old)
	}
	pin := dir.pin.Child(name)
	if len(s.nodes) >= maxNodes/2 {
		s.crowded()
	}
	if len(s.nodes) >= maxNodes && pin == nil {
		return nil, unix.ENFILE
	}
	s.lastNode++
	n := &node{id: s.lastNode, pin: pin, kept: -1}
	n.become(st)
	s.nodes[n.id] = n
	s.attach(n, dir, name)
	return n, nil
}

// attach gives n, which has no name, one that is free. It does nothing if that would make a loop,
// or if either node has been dropped.
func (s *Server) attach(n, dir *node, name string) {
	if s.nodes[n.id] != n || s.nodes[dir.id] != dir {
		return
	}
	for above := dir; above != nil && (n == dir || len(n.children) > 0); above = above.parent {
		if above == n {
			return
		}
	}
	if dir.children == nil {
		dir.children = map[string]*node{}
	}
	n.parent, n.parentID, n.name, dir.children[name] = dir, dir.id, name, n
}

// detach takes n's name away.
func (s *Server) detach(n *node) {
	if dir := n.parent; dir != nil {
		delete(dir.children, n.name)
		n.parent = nil
		s.collect(dir)
	}
}

// lose is detach for a change that the guest did not make.
func (s *Server) lose(n *node) {
	s.invalidate(n)
	s.detach(n)
}

func (s *Server) forget(id, count uint64) {
	if n := s.nodes[id]; n != nil {
		n.lookups -= min(count, n.lookups)
		s.collect(n)
	}
}

// collect drops n if nothing needs it.
func (s *Server) collect(n *node) {
	if n.id == fuse.RootID || n.lookups > 0 || len(n.children)+len(n.handles) > 0 || s.nodes[n.id] != n {
		return
	}
	delete(s.nodes, n.id)
	closeFD(n.kept)
	n.kept = -1
	s.unwatch(n)
	s.detach(n)
}

// found is a node's file, and how it was when found. The holder closes it.
type found struct {
	folder.File
	stat unix.Statx_t
}

// find returns n's file, which is in the folder or else deleted. If there is none the error is
// ENOENT for a folder, and otherwise ESTALE, after which the guest's kernel looks the name up again.
func (s *Server) find(n *node) (found, error) {
	f, err := s.findByName(n)
	if folder.IsMissing(err) && !n.isDir() {
		if f, err = s.findHeld(n); err == nil && f.HasLeft() {
			f.Close()
			return found{}, unix.ESTALE
		}
	}
	return f, err
}

func (s *Server) findByName(n *node) (f found, err error) {
	names, attached := n.names()
	if !attached {
		return f, unix.ENOENT
	}
	if f.File, err = s.folder.Find(names, n.pin); err == nil {
		f.Type = n.fileType()
		f.stat, err = s.folder.StatPinned(f.FD, n.pin)
		if err == nil && !n.is(f.stat) {
			err = unix.ENOENT
		} else if err == nil && s.watch(n, f.FD) {
			// It may have changed before the watch began.
			f.stat, err = s.folder.StatPinned(f.FD, n.pin)
		}
		if err != nil {
			f.Close()
		}
	}
	if folder.IsMissing(err) || errors.Is(err, unix.ELOOP) {
		s.lose(n)
		err = unix.ENOENT
	}
	return f, err
}

// findHeld returns n's file, wherever it is, if the server has a descriptor of it.
func (s *Server) findHeld(n *node) (f found, err error) {
	held := n.kept
	for h := range n.handles {
		if held >= 0 {
			break
		}
		held = h.FD
	}
	if held < 0 {
		return f, unix.ESTALE
	}
	f.Folder, f.Type = s.folder, n.fileType()
	if f.FD, err = duplicate(held); err == nil {
		if f.stat, err = folder.Stat(f.FD, ""); err != nil {
			f.Close()
		}
	}
	return f, err
}

// stat describes n, even if it is gone.
func (s *Server) stat(n *node) (unix.Statx_t, error) {
	f, err := s.findByName(n)
	if err != nil && !n.isDir() {
		f, err = s.findHeld(n)
	}
	switch {
	case err == nil:
		f.Close()
		n.mode = uint32(f.stat.Mode)
	case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESTALE):
	// The guest's kernel opens pipes and works in folders without telling the server.
	case len(n.handles) > 0 || n.fileType() != unix.S_IFREG && n.fileType() != unix.S_IFLNK:
		return unix.Statx_t{Mode: uint16(n.mode), Ino: n.identity.inode, Size: uint64(n.size)}, nil
	}
	return f.stat, err
}
