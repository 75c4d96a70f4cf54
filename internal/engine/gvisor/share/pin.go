package share

import (
	"errors"
	"math"
	"path"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/lisafs"
	"gvisor.dev/gvisor/pkg/marshal/primitive"
)

// pin is a folder that the guest always finds, whatever the host has at its path.
//
// The guest mounts part of its own disk on each local folder, and gVisor drops a
// mount once any folder on the way to it seems to be another. So each of those has
// an inode number of its own. A local folder is served empty. One above it shows
// the host's folder of that path, or is empty while there is none.
type pin struct {
	path     string
	inode    uint64
	parent   *pin // nil at the top, which is never replaced
	children map[string]*pin
}

// setLocal must come before the sentry's first request.
func (s *Server) setLocal(local []string) (err error) {
	s.Local, s.pins = local, nil
	if len(local) == 0 {
		return nil
	}
	s.pins = &pin{path: "/", children: map[string]*pin{}}
	inode := uint64(math.MaxUint32)
	for _, folder := range local {
		p := s.pins
		for name := range strings.SplitSeq(folder, "/") {
			if p.children[name] == nil {
				inode--
				p.children[name] = &pin{path: path.Join(p.path, name), inode: inode, parent: p, children: map[string]*pin{}}
			}
			p = p.children[name]
		}
	}
	if s.nowhere == 0 {
		s.nowhere, err = s.nameless(unix.S_IFDIR | pinMode)
	}
	return err
}

const pinMode = 0o755

// These methods take a nil pin for any other file.

func (p *pin) child(name string) *pin {
	if p == nil {
		return nil
	}
	return p.children[name]
}

func (p *pin) floats() bool  { return p != nil && p.parent != nil }
func (p *pin) isLocal() bool { return p != nil && len(p.children) == 0 }

// statPinned describes fd, which stands for p.
func (s *Server) statPinned(fd int, p *pin) (lisafs.Statx, error) {
	stat, err := s.statOf(fd)
	if p.floats() {
		stat.Ino, stat.DevMajor, stat.DevMinor = p.inode, unix.Major(s.owner.Dev), unix.Minor(s.owner.Dev)
		if stat.Nlink == 0 {
			stat.Mode, stat.Nlink = unix.S_IFDIR|pinMode, 2
		}
	}
	return stat, err
}

// openEntry returns an O_PATH descriptor of name in dir, whose pin is p.
func (s *Server) openEntry(dir int, name string, p *pin) (int, error) {
	if p == nil {
		return openPath(dir, name)
	}
	if !p.isLocal() {
		if fd, err := openAt(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_DIRECTORY, 0); err == nil {
			return fd, nil
		}
	}
	return s.reopen(s.nowhere, unix.O_PATH)
}

func (s *Server) statEntry(dir int, name string, p *pin) (lisafs.Statx, error) {
	if p == nil {
		return s.statAt(dir, name)
	}
	fd, err := s.openEntry(dir, name, p)
	if err != nil {
		return lisafs.Statx{}, err
	}
	defer func() { _ = unix.Close(fd) }()
	return s.statPinned(fd, p)
}

// openByPath returns an O_PATH descriptor of what the guest has at a path, and its pin.
func (s *Server) openByPath(at string) (fd int, p *pin, err error) {
	fd, err = s.reopen(s.Root, unix.O_PATH)
	p = s.pins
	for name := range strings.FieldsFuncSeq(path.Clean("/"+at), func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		dir := fd
		p = p.child(name)
		fd, err = s.openEntry(dir, name, p)
		_ = unix.Close(dir)
	}
	return fd, p, err
}

// current returns f's descriptor, which for a pin it first points at what is there now.
func (f *file) current() int {
	if f.pin.floats() {
		if fd, _, err := f.server.openByPath(f.pin.path); err == nil {
			repoint(f.fd, fd)
		}
	}
	return f.fd
}

// repoint takes fd, and makes old refer to the same.
func repoint(old, fd int) {
	_ = unix.Dup3(fd, old, unix.O_CLOEXEC)
	_ = unix.Close(fd)
}

// makeRoom readies f to be given the entry name. If f is a pin that the host lacks,
// that makes it.
func (f *file) makeRoom(name string) error {
	switch {
	case f.pin.child(name) != nil:
		return unix.EBUSY
	case f.pin.isLocal():
		return unix.EROFS
	}
	err := f.server.makePinned(f.pin)
	f.current()
	return err
}

func (s *Server) makePinned(p *pin) error {
	if !p.floats() {
		return nil
	}
	if err := s.makePinned(p.parent); err != nil {
		return err
	}
	fd, _, err := s.openByPath(p.parent.path)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	name := path.Base(p.path)
	if _, err := s.statAt(fd, name); !errors.Is(err, unix.ENOENT) {
		return err
	}
	mkdir := func() error { return unix.Mkdirat(fd, name, pinMode) }
	if s.guard == nil {
		err = mkdir()
	} else {
		_, err = s.guard.Create(p.path, unix.S_IFDIR, "", mkdir)
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	} else if err != nil {
		return err
	}
	made, err := openPath(fd, name)
	if err == nil {
		s.giveToOwner(made)
		_ = unix.Close(made)
	}
	return err
}

// listPins starts a listing of a pinned folder, whose host entries of those names
// the caller then leaves out.
func (o *openFile) listPins(record func(lisafs.Dirent64)) {
	f := o.file
	if f.pin.floats() {
		if fd, err := f.server.reopen(f.current(), unix.O_RDONLY); err == nil {
			repoint(o.fd, fd)
		}
	}
	for name, p := range f.pin.children {
		record(lisafs.Dirent64{Ino: primitive.Uint64(p.inode), Type: unix.DT_DIR, Name: lisafs.SizedString(name)})
	}
}
