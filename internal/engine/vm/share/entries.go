package share

import (
	"errors"

	"golang.org/x/sys/unix"

	"lull/internal/engine/folder"
	"lull/internal/engine/vm/share/fuse"
)

// enter counts a lookup of name in dir, which st describes.
func (s *Server) enter(dir *node, name string, st unix.Statx_t) (fuse.EntryOut, *node, error) {
	n, err := s.child(dir, name, st)
	if err != nil {
		return fuse.EntryOut{}, nil, err
	}
	n.lookups++
	return fuse.EntryOut{Node: n.id, EntryLife: dir.entryLife(), AttrLife: n.attrLife(st), Attr: s.describe(st)}, n, nil
}

func (s *Server) enterAt(dir *node, f found, name string) (fuse.EntryOut, *node, error) {
	st, err := folder.Stat(f.FD, name)
	if err != nil {
		return fuse.EntryOut{}, nil, err
	}
	return s.enter(dir, name, st)
}

func (s *Server) lookUp(dir *node, r *fuse.Request) ([]byte, error) {
	name, err := takeName(dir, r)
	if err != nil {
		return nil, err
	}
	if pin := dir.pin.Child(name); pin != nil {
		// A failure would unmount a local folder, so the host is not asked.
		entry, _, err := s.enter(dir, name, unix.Statx_t{Mode: unix.S_IFDIR | 0o755, Nlink: 2, Ino: pin.Inode})
		entry.EntryLife = life
		return fuse.Bytes(&entry), err
	}
	f, err := s.find(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entry, _, err := s.enterAt(dir, f, name)
	if errors.Is(err, unix.ENOENT) {
		if old := dir.children[name]; old != nil {
			s.lose(old)
		}
		entry.EntryLife, err = dir.entryLife(), nil
	}
	return fuse.Bytes(&entry), err
}

// made answers for an entry that the guest has just made.
func (s *Server) made(dir *node, f found, name string) ([]byte, error) {
	entry, n, err := s.enterAt(dir, f, name)
	s.touch(dir, n)
	return fuse.Bytes(&entry), err
}

// make also makes pipes and sockets, whose ends the guest's kernel connects by itself.
func (s *Server) make(dir *node, r *fuse.Request) ([]byte, error) {
	mode, target := uint32(unix.S_IFLNK), ""
	switch r.Op {
	case fuse.Mknod:
		mode = hostMode(fuse.Take[fuse.MknodIn](r).Mode)
	case fuse.Mkdir:
		mode = fuse.Take[fuse.MkdirIn](r).Mode&^unix.S_IFMT | unix.S_IFDIR
	}
	f, name, err := s.findEntry(dir, r)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if r.Op == fuse.Symlink {
		target = r.Text()
	}
	if err := f.Make(name, mode, target); err != nil {
		return nil, err
	}
	return s.made(dir, f, name)
}

func (s *Server) link(dir *node, r *fuse.Request) ([]byte, error) {
	n := s.nodes[fuse.Take[uint64](r)]
	if n == nil {
		return nil, unix.ESTALE
	}
	to, name, err := s.findEntry(dir, r)
	if err != nil {
		return nil, err
	}
	defer to.Close()
	f, err := s.find(n)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := f.Link(to.File, name); err != nil {
		return nil, err
	}
	// The new name has a node of its own, so the guest does not know that the old one has changed.
	s.post(fuse.Kernel, fuse.AppendInvalidation(nil, n.id, false))
	return s.made(dir, to, name)
}

func (s *Server) unlink(dir *node, r *fuse.Request) error {
	f, name, err := s.findEntry(dir, r)
	if err != nil {
		return err
	}
	defer f.Close()
	var flags uint32
	if r.Op == fuse.Rmdir {
		flags = unix.AT_REMOVEDIR
	}
	if err := f.Unlink(name, flags); err != nil {
		return err
	}
	s.touch(dir)
	if n := dir.children[name]; n != nil {
		s.touch(n)
		n.private = true
		s.detach(n)
	}
	return nil
}

func (s *Server) rename(dir *node, r *fuse.Request) error {
	newDir := s.nodes[fuse.Take[uint64](r)]
	var flags uint32
	if r.Op == fuse.Rename2 {
		flags = fuse.Take[[2]uint32](r)[0]
	}
	from, name, err := s.findEntry(dir, r)
	if err != nil {
		return err
	}
	defer from.Close()
	to, newName, err := s.findEntry(newDir, r)
	if err != nil {
		return err
	}
	defer to.Close()
	exchange, replaced := flags&unix.RENAME_EXCHANGE != 0, -1
	if old := newDir.children[newName]; old != nil && !exchange && !old.isDir() && old.kept < 0 {
		// A program may have looked it up, and be about to open it.
		if f, err := s.findByName(old); err == nil {
			replaced, _ = s.folder.Reopen(f.FD, unix.O_PATH)
			f.Close()
		}
	}
	moved, other := dir.children[name], newDir.children[newName]
	if err := from.Rename(name, to.File, newName, flags); err != nil || moved == other {
		closeFD(replaced)
		return err
	}
	s.touch(dir, newDir, moved, other)
	if other != nil {
		if s.detach(other); !exchange {
			closeFD(other.kept)
			other.private, other.kept = true, replaced
		}
	}
	if moved != nil {
		s.detach(moved)
		s.attach(moved, newDir, newName)
	}
	if other != nil && exchange {
		s.attach(other, dir, name)
	}
	return nil
}
