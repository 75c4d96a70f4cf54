package folder

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/gitguard"
)

// Each change passes through one of these on its way to the git guard, if there is one.
//
// A refusal must be EACCES. To read a file that it has open for writing, as a save may,
// gVisor asks to read and write, and only after that error settles for reading.

// hostPath asks the kernel where f is in the folder. A server's own tree misses
// the host's renames, and has two nodes for a name that can be spelt in two ways.
func (f File) hostPath() (p string, deleted bool, err error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(f.Folder.ProcSelfFD, strconv.Itoa(f.FD), buf[:])
	if err != nil {
		return "", false, err
	}
	if p = string(buf[:n]); p == "/" && !f.Top {
		// The host has moved it out of the folder.
		return "", false, unix.EACCES
	}
	if former, marked := strings.CutSuffix(p, " (deleted)"); marked {
		if stat, err := Stat(f.FD, ""); err != nil || stat.Nlink == 0 {
			return former, true, err
		}
	}
	return p, false, nil
}

func (f File) entryPath(name string) (string, error) {
	dir, deleted, err := f.hostPath()
	if deleted {
		err = unix.ENOENT
	}
	return path.Join(dir, name), err
}

func (f File) guardCreate(name string, fileType uint32, linkTarget string, create func() error) (*gitguard.Writer, error) {
	if err := f.makeRoom(name); err != nil {
		return nil, err
	}
	if f.Folder.guard == nil {
		return nil, create()
	}
	p, err := f.entryPath(name)
	if err != nil {
		return nil, err
	}
	return f.Folder.guard.Create(p, fileType, linkTarget, create)
}

func (f File) guardChange(access gitguard.Access, change func() error) (*gitguard.Writer, error) {
	if f.Folder.guard == nil || f.Type != unix.S_IFREG {
		return nil, change()
	}
	p, _, err := f.hostPath()
	if err != nil {
		return nil, err
	}
	return f.Folder.guard.Change(p, access, change)
}

func (f File) guardLink(dir File, name string, link func() error) error {
	if f.Folder.guard == nil {
		return link()
	}
	from, deleted, fromErr := f.hostPath()
	if deleted {
		fromErr = unix.ENOENT
	}
	to, toErr := dir.entryPath(name)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	return f.Folder.guard.Link(from, to, link)
}

func (f File) guardRename(name string, dir File, newName string, exchange bool, rename func() error) error {
	if f.Folder.guard == nil {
		return rename()
	}
	from, fromErr := f.entryPath(name)
	to, toErr := dir.entryPath(newName)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	return f.Folder.guard.Rename(from, to, exchange, rename)
}

// WriteGuarded writes through h, which is a handle of f that has a Writer.
func (f File) WriteGuarded(h Handle, data []byte, offset uint64) (uint64, error) {
	p, deleted, err := f.hostPath()
	if deleted {
		// The host's git may still be reading it.
		err = unix.EACCES
	}
	if err == nil {
		err = h.Writer.WriteAt(p, data, offset, func(data []byte, offset int64) error {
			n, err := unix.Pwrite(h.FD, data, offset)
			if err == nil && n < len(data) {
				// Part of a line has passed no check.
				return cmp.Or[error](unix.Ftruncate(h.FD, offset), unix.ENOSPC)
			}
			return err
		})
	}
	if err != nil {
		return 0, err
	}
	return uint64(len(data)), nil
}
