package folder

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// The operations that change a folder's entries.

// IsMissing reports whether err says that a path leads nowhere.
func IsMissing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// Create makes a new regular file in f, and opens it.
func (f File) Create(name string, mode, flags uint32) (h Handle, err error) {
	h.Writer, err = f.guardCreate(name, unix.S_IFREG, "", func() (err error) {
		h.FD, err = openAt(f.FD, name, int(flags)|unix.O_CREAT|unix.O_EXCL, SafeMode(mode, false))
		return err
	})
	if err == nil {
		f.Folder.GiveToOwner(h.FD)
	}
	return h, err
}

// Make makes in f a file of the type that mode has, which for a link leads to target.
func (f File) Make(name string, mode uint32, target string) error {
	fileType := mode & unix.S_IFMT
	if fileType != unix.S_IFREG && fileType != unix.S_IFDIR && fileType != unix.S_IFLNK && fileType != unix.S_IFSOCK {
		return unix.EPERM
	}
	if _, err := f.guardCreate(name, fileType, target, func() error { return makeAt(f.FD, name, mode, target) }); err != nil {
		return err
	}
	f.Folder.giveEntryToOwner(f.FD, name)
	return nil
}

func makeAt(dir int, name string, mode uint32, target string) error {
	switch fileType := mode & unix.S_IFMT; fileType {
	case unix.S_IFDIR:
		return unix.Mkdirat(dir, name, SafeMode(mode, true))
	case unix.S_IFLNK:
		return unix.Symlinkat(target, dir, name)
	default:
		return unix.Mknodat(dir, name, fileType|SafeMode(mode, false), 0)
	}
}

func (f *Folder) giveEntryToOwner(dir int, name string) {
	if made, err := OpenName(dir, name); err == nil {
		f.GiveToOwner(made)
		_ = unix.Close(made)
	}
}

// Link gives f another name, in dir.
func (f File) Link(dir File, name string) error {
	if f.Type == unix.S_IFCHR || f.Type == unix.S_IFBLK {
		return unix.EPERM
	}
	if err := dir.makeRoom(name); err != nil {
		return err
	}
	return f.guardLink(dir, name, func() error {
		return unix.Linkat(f.Folder.ProcSelfFD, strconv.Itoa(f.FD), dir.FD, name, unix.AT_SYMLINK_FOLLOW)
	})
}

// Unlink removes an entry of f.
func (f File) Unlink(name string, flags uint32) error {
	if f.Pin.Child(name) != nil {
		return unix.EBUSY
	}
	return unix.Unlinkat(f.Current(), name, int(flags))
}

// Rename moves an entry of f into dir.
func (f File) Rename(name string, dir File, newName string, flags uint32) error {
	// A whiteout is a device.
	if flags&unix.RENAME_WHITEOUT != 0 {
		return unix.EPERM
	}
	if f.Pin.Child(name) != nil {
		return unix.EBUSY
	}
	if err := dir.makeRoom(newName); err != nil {
		return err
	}
	f.Current()
	return f.guardRename(name, dir, newName, flags&unix.RENAME_EXCHANGE != 0, func() error {
		return unix.Renameat2(f.FD, name, dir.FD, newName, uint(flags))
	})
}
