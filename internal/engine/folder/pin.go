package folder

import (
	"errors"
	"math"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// Pin is a folder that the guest always finds, whatever the host has at its path.
//
// The guest mounts part of its own disk on each local folder, and its kernel drops a
// mount once any folder on the way to it seems to be another. So each of those has
// an inode number of its own. A local folder is served empty. One above it shows
// the host's folder of that path, or is empty while there is none.
type Pin struct {
	Inode    uint64
	Children map[string]*Pin

	path   string
	parent *Pin // nil at the top, which is never replaced
}

// SetLocal must come before the guest's first request.
func (f *Folder) SetLocal(local []string) (err error) {
	f.Local, f.Pins = local, nil
	if len(local) == 0 {
		return nil
	}
	f.Pins = &Pin{path: "/", Children: map[string]*Pin{}}
	inode := uint64(math.MaxUint32)
	for _, folder := range local {
		p := f.Pins
		for name := range strings.SplitSeq(folder, "/") {
			if p.Children[name] == nil {
				inode--
				p.Children[name] = &Pin{path: path.Join(p.path, name), Inode: inode, parent: p, Children: map[string]*Pin{}}
			}
			p = p.Children[name]
		}
	}
	if f.nowhere == 0 {
		f.nowhere, err = f.StandIn(unix.S_IFDIR|pinMode, nil)
	}
	return err
}

const pinMode = 0o755

// These methods take a nil pin for any other file.

// Child returns the pin of name in p, if it has one.
func (p *Pin) Child(name string) *Pin {
	if p == nil {
		return nil
	}
	return p.Children[name]
}

// Floats reports whether p stands for whatever is at its path.
func (p *Pin) Floats() bool { return p != nil && p.parent != nil }

func (p *Pin) isLocal() bool { return p != nil && len(p.Children) == 0 }

// StatPinned describes fd, which stands for p.
func (f *Folder) StatPinned(fd int, p *Pin) (unix.Statx_t, error) {
	stat, err := Stat(fd, "")
	if p.Floats() {
		stat.Ino, stat.Dev_major, stat.Dev_minor = p.Inode, unix.Major(f.owner.Dev), unix.Minor(f.owner.Dev)
		if stat.Nlink == 0 {
			stat.Mode, stat.Nlink = unix.S_IFDIR|pinMode, 2
		}
	}
	return stat, err
}

// OpenEntry returns an O_PATH descriptor of name in dir, whose pin is p.
func (f *Folder) OpenEntry(dir int, name string, p *Pin) (int, error) {
	if p == nil {
		return OpenName(dir, name)
	}
	if !p.isLocal() {
		if fd, err := openAt(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_DIRECTORY, 0); err == nil {
			return fd, nil
		}
	}
	return f.Reopen(f.nowhere, unix.O_PATH)
}

// StatEntry describes what OpenEntry would open.
func (f *Folder) StatEntry(dir int, name string, p *Pin) (unix.Statx_t, error) {
	if p == nil {
		return Stat(dir, name)
	}
	fd, err := f.OpenEntry(dir, name, p)
	if err != nil {
		return unix.Statx_t{}, err
	}
	defer func() { _ = unix.Close(fd) }()
	return f.StatPinned(fd, p)
}

// openByPath returns an O_PATH descriptor of what the guest has at a path, and its pin.
func (f *Folder) openByPath(at string) (fd int, p *Pin, err error) {
	fd, err = f.Reopen(f.Root, unix.O_PATH)
	p = f.Pins
	for name := range strings.FieldsFuncSeq(path.Clean("/"+at), func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		dir := fd
		p = p.Child(name)
		fd, err = f.OpenEntry(dir, name, p)
		_ = unix.Close(dir)
	}
	return fd, p, err
}

// Current returns f's descriptor, which for a pin it first points at what is there now.
func (f File) Current() int {
	if f.Pin.Floats() {
		if fd, _, err := f.Folder.openByPath(f.Pin.path); err == nil {
			repoint(f.FD, fd)
		}
	}
	return f.FD
}

// Refresh points h, which is a handle of f, at what a pin has now.
func (f File) Refresh(h Handle) {
	if f.Pin.Floats() {
		if fd, err := f.Folder.Reopen(f.Current(), unix.O_RDONLY); err == nil {
			repoint(h.FD, fd)
		}
	}
}

// repoint takes fd, and makes old refer to the same.
func repoint(old, fd int) {
	_ = unix.Dup3(fd, old, unix.O_CLOEXEC)
	_ = unix.Close(fd)
}

// makeRoom readies f to be given the entry name. If f is a pin that the host lacks,
// that makes it.
func (f File) makeRoom(name string) error {
	switch {
	case f.Pin.Child(name) != nil:
		return unix.EBUSY
	case f.Pin.isLocal():
		return unix.EROFS
	}
	err := f.Folder.makePinned(f.Pin)
	f.Current()
	return err
}

func (f *Folder) makePinned(p *Pin) error {
	if !p.Floats() {
		return nil
	}
	if err := f.makePinned(p.parent); err != nil {
		return err
	}
	fd, _, err := f.openByPath(p.parent.path)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	name := path.Base(p.path)
	if _, err := Stat(fd, name); !errors.Is(err, unix.ENOENT) {
		return err
	}
	mkdir := func() error { return unix.Mkdirat(fd, name, pinMode) }
	if f.guard == nil {
		err = mkdir()
	} else {
		_, err = f.guard.Create(p.path, unix.S_IFDIR, "", mkdir)
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	} else if err != nil {
		return err
	}
	f.giveEntryToOwner(fd, name)
	return nil
}
