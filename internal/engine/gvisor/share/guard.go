package share

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/gitguard"
)

// Each change passes through one of these on its way to the git guard, if there is
// one. Package lisafs lets nothing overlap a rename, as the guard requires.
//
// A refusal must be EACCES. To read a file that it has open for writing, as a save may,
// gVisor asks to read and write, and only after that error settles for reading.

// hostPath asks the kernel where f is in the folder. The server's own tree misses
// the host's renames, and has two nodes for a name that can be spelt in two ways.
func (f *file) hostPath() (p string, deleted bool, err error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(f.server.ProcSelfFD, strconv.Itoa(f.fd), buf[:])
	if err != nil {
		return "", false, err
	}
	if p = string(buf[:n]); p == "/" && f.Node().FilePath() != p {
		// The host has moved it out of the folder.
		return "", false, unix.EACCES
	}
	if former, marked := strings.CutSuffix(p, " (deleted)"); marked {
		if stat, err := f.server.statOf(f.fd); err != nil || stat.Nlink == 0 {
			return former, true, err
		}
	}
	return p, false, nil
}

func (f *file) entryPath(name string) (string, error) {
	dir, deleted, err := f.hostPath()
	if deleted {
		err = unix.ENOENT
	}
	return path.Join(dir, name), err
}

func (f *file) guardCreate(name string, fileType uint32, linkTarget string, create func() error) (*gitguard.Writer, error) {
	if err := f.makeRoom(name); err != nil {
		return nil, err
	}
	if f.server.guard == nil {
		return nil, create()
	}
	p, err := f.entryPath(name)
	if err != nil {
		return nil, err
	}
	return f.server.guard.Create(p, fileType, linkTarget, create)
}

func (f *file) guardChange(access gitguard.Access, change func() error) (*gitguard.Writer, error) {
	if f.server.guard == nil || !f.IsRegular() {
		return nil, change()
	}
	p, _, err := f.hostPath()
	if err != nil {
		return nil, err
	}
	return f.server.guard.Change(p, access, change)
}

func (f *file) guardLink(dir *file, name string, link func() error) error {
	if f.server.guard == nil {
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
	return f.server.guard.Link(from, to, link)
}

func (f *file) guardRename(name string, dir *file, newName string, exchange bool, rename func() error) error {
	if f.server.guard == nil {
		return rename()
	}
	from, fromErr := f.entryPath(name)
	to, toErr := dir.entryPath(newName)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	return f.server.guard.Rename(from, to, exchange, rename)
}

func (o *openFile) writeGuarded(data []byte, offset uint64) (uint64, error) {
	p, deleted, err := o.file.hostPath()
	if deleted {
		// The host's git may still be reading it.
		err = unix.EACCES
	}
	if err == nil {
		err = o.writer.WriteAt(p, data, offset, func(data []byte, offset int64) error {
			n, err := unix.Pwrite(o.fd, data, offset)
			if err == nil && n < len(data) {
				// Part of a line has passed no check.
				return cmp.Or[error](unix.Ftruncate(o.fd, offset), unix.ENOSPC)
			}
			return err
		})
	}
	if err != nil {
		return 0, err
	}
	return uint64(len(data)), nil
}
