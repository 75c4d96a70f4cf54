package share

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/lisafs"

	"lull/internal/engine/folder"
)

// The operations that change a folder's entries.

// add makes name, and returns the result.
func (f *file) add(name string, mode uint32, linkTarget string) (*lisafs.ControlFD, lisafs.Statx, error) {
	if err := f.host.Make(name, mode, linkTarget); err != nil {
		return nil, lisafs.Statx{}, err
	}
	child, stat, err := f.find(name)
	return child.FD(), stat, err
}

func (f *file) OpenCreate(mode linux.FileMode, _ lisafs.UID, _ lisafs.GID, name string, flags uint32) (*lisafs.ControlFD, lisafs.Statx, *lisafs.OpenFD, int, error) {
	child, stat, h, err := f.createFile(name, folder.SafeMode(uint32(mode), false), flags)
	if err != nil {
		return nil, stat, nil, -1, err
	}
	open, donated := child.opened(h, flags)
	return child.FD(), stat, open, donated, nil
}

func (f *file) createFile(name string, mode, flags uint32) (child *file, stat lisafs.Statx, h folder.Handle, err error) {
	if r := f.server.restoring(); r != nil {
		if child, stat, err = r.create(f, name, unix.S_IFREG|mode); err == nil {
			h, err = child.open(flags)
		}
		return child, stat, h, err
	}
	if h, err = f.host.Create(name, mode, flags); err != nil {
		return nil, stat, h, err
	}
	path, err := f.server.Reopen(h.FD, unix.O_PATH)
	if err == nil {
		child, stat, err = f.child(name, path)
	}
	if err != nil {
		_ = unix.Close(h.FD)
	}
	return child, stat, h, err
}

func (f *file) Mkdir(mode linux.FileMode, _ lisafs.UID, _ lisafs.GID, name string) (*lisafs.ControlFD, lisafs.Statx, error) {
	perm := folder.SafeMode(uint32(mode), true)
	if r := f.server.restoring(); r != nil {
		child, stat, err := r.create(f, name, unix.S_IFDIR|perm)
		return child.FD(), stat, err
	}
	return f.add(name, unix.S_IFDIR|perm, "")
}

func (f *file) Mknod(mode linux.FileMode, _ lisafs.UID, _ lisafs.GID, name string, _, _ uint32) (*lisafs.ControlFD, lisafs.Statx, error) {
	if mode.FileType() != linux.ModeRegular {
		return nil, lisafs.Statx{}, unix.EPERM
	}
	return f.add(name, uint32(mode), "")
}

func (f *file) Symlink(name, target string, _ lisafs.UID, _ lisafs.GID) (*lisafs.ControlFD, lisafs.Statx, error) {
	return f.add(name, unix.S_IFLNK, target)
}

func (f *file) Link(dir lisafs.ControlFDImpl, name string) (*lisafs.ControlFD, lisafs.Statx, error) {
	to := dir.(*file)
	if err := f.host.Link(to.host, name); err != nil {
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
	return f.host.Unlink(name, flags)
}

func (f *file) RenameAt(name string, dir lisafs.ControlFDImpl, newName string) error {
	return f.RenameAt2(name, dir, newName, 0)
}

func (f *file) RenameAt2(name string, dir lisafs.ControlFDImpl, newName string, flags uint32) error {
	return f.host.Rename(name, dir.(*file).host, newName, flags)
}
