package share

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/lisafs"
)

// The operations that change a folder's entries.

func isMissing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// add has create make name, and returns the result.
func (f *file) add(name string, fileType uint32, linkTarget string, create func() error) (*lisafs.ControlFD, lisafs.Statx, error) {
	if _, err := f.guardCreate(name, fileType, linkTarget, create); err != nil {
		return nil, lisafs.Statx{}, err
	}
	child, stat, err := f.find(name)
	if err == nil {
		f.server.giveToOwner(child.fd)
	}
	return child.FD(), stat, err
}

// giveToOwner does its best: some file systems have no owners.
func (s *Server) giveToOwner(fd int) {
	// A needless change of owner would show in the guest's watchers.
	if s.KeepOwner && s.owner.Uid|s.owner.Gid != 0 {
		_ = unix.Fchownat(fd, "", int(s.owner.Uid), int(s.owner.Gid), unix.AT_EMPTY_PATH)
	}
}

func (f *file) OpenCreate(mode linux.FileMode, _ lisafs.UID, _ lisafs.GID, name string, flags uint32) (*lisafs.ControlFD, lisafs.Statx, *lisafs.OpenFD, int, error) {
	child, stat, h, err := f.createFile(name, safeMode(uint32(mode), false), flags)
	if err != nil {
		return nil, stat, nil, -1, err
	}
	open, donated := child.opened(h, flags)
	return child.FD(), stat, open, donated, nil
}

func (f *file) createFile(name string, mode, flags uint32) (child *file, stat lisafs.Statx, h handle, err error) {
	if r := f.server.restoring(); r != nil {
		if child, stat, err = r.create(f, name, unix.S_IFREG|mode); err == nil {
			h, err = child.open(flags)
		}
		return child, stat, h, err
	}
	h.writer, err = f.guardCreate(name, unix.S_IFREG, "", func() (err error) {
		h.fd, err = openAt(f.fd, name, int(flags)|unix.O_CREAT|unix.O_EXCL, mode)
		return err
	})
	if err != nil {
		return nil, stat, h, err
	}
	f.server.giveToOwner(h.fd)
	path, err := f.server.reopen(h.fd, unix.O_PATH)
	if err == nil {
		child, stat, err = f.child(name, path)
	}
	if err != nil {
		_ = unix.Close(h.fd)
	}
	return child, stat, h, err
}

func (f *file) Mkdir(mode linux.FileMode, _ lisafs.UID, _ lisafs.GID, name string) (*lisafs.ControlFD, lisafs.Statx, error) {
	perm := safeMode(uint32(mode), true)
	if r := f.server.restoring(); r != nil {
		child, stat, err := r.create(f, name, unix.S_IFDIR|perm)
		return child.FD(), stat, err
	}
	return f.add(name, unix.S_IFDIR, "", func() error { return unix.Mkdirat(f.fd, name, perm) })
}

func (f *file) Mknod(mode linux.FileMode, _ lisafs.UID, _ lisafs.GID, name string, _, _ uint32) (*lisafs.ControlFD, lisafs.Statx, error) {
	if mode.FileType() != linux.ModeRegular {
		return nil, lisafs.Statx{}, unix.EPERM
	}
	return f.add(name, unix.S_IFREG, "", func() error { return unix.Mknodat(f.fd, name, unix.S_IFREG|safeMode(uint32(mode), false), 0) })
}

func (f *file) Symlink(name, target string, _ lisafs.UID, _ lisafs.GID) (*lisafs.ControlFD, lisafs.Statx, error) {
	return f.add(name, unix.S_IFLNK, target, func() error { return unix.Symlinkat(target, f.fd, name) })
}

func (f *file) Link(dir lisafs.ControlFDImpl, name string) (*lisafs.ControlFD, lisafs.Statx, error) {
	to := dir.(*file)
	if err := to.makeRoom(name); err != nil {
		return nil, lisafs.Statx{}, err
	}
	err := f.guardLink(to, name, func() error {
		return unix.Linkat(f.server.ProcSelfFD, strconv.Itoa(f.fd), to.fd, name, unix.AT_SYMLINK_FOLLOW)
	})
	if err != nil {
		return nil, lisafs.Statx{}, err
	}
	child, stat, err := to.find(name)
	return child.FD(), stat, err
}

func (f *file) Unlink(name string, flags uint32) error {
	if f.server.restoring() != nil {
		// gVisor is removing what it made with create, which the host never had.
		return nil
	}
	if f.pin.child(name) != nil {
		return unix.EBUSY
	}
	return unix.Unlinkat(f.current(), name, int(flags))
}

func (f *file) RenameAt(name string, dir lisafs.ControlFDImpl, newName string) error {
	return f.RenameAt2(name, dir, newName, 0)
}

func (f *file) RenameAt2(name string, dir lisafs.ControlFDImpl, newName string, flags uint32) error {
	// A whiteout is a device.
	if flags&unix.RENAME_WHITEOUT != 0 {
		return unix.EPERM
	}
	to := dir.(*file)
	if f.pin.child(name) != nil {
		return unix.EBUSY
	}
	if err := to.makeRoom(newName); err != nil {
		return err
	}
	f.current()
	return f.guardRename(name, to, newName, flags&unix.RENAME_EXCHANGE != 0, func() error {
		return unix.Renameat2(f.fd, name, to.fd, newName, uint(flags))
	})
}
