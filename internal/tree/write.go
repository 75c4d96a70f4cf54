package tree

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
)

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// replace has create make name in dir. If the name is taken, create makes a draft, which
// then takes the old one's place in one step. So a failure loses nothing, and nothing is
// ever written through a link. create must fail if what it is to make exists.
func replace(dir *os.Root, name string, create func(name string, old fs.FileInfo) error) error {
	err := create(name, nil)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	old, err := dir.Lstat(name)
	switch {
	case err != nil:
		return err
	case old.IsDir():
		return syscall.EISDIR
	case !old.Mode().IsRegular() && old.Mode().Type() != fs.ModeSymlink:
		return errors.New("it is a device, a pipe or a socket, and is not replaced")
	}
	draft := ".lull-" + strconv.FormatUint(rand.Uint64(), 36)
	if err := create(draft, old); err != nil {
		return err
	}
	// A rename between two names of one file leaves both.
	defer func() { _ = dir.Remove(draft) }()
	return dir.Rename(draft, name)
}

// File is what to write, apart from its contents.
type File struct {
	// Mode, if nil, is that of the file that it replaces, or else 0644.
	Mode *fs.FileMode
	// Owner, if nil, is that of the file that it replaces, where that is allowed.
	Owner *Owner
}

// Write makes or replaces a file, whole or not at all, with what fill writes.
func (spec File) Write(dir *os.Root, name string, fill func(*os.File) error) error {
	return replace(dir, name, func(name string, old fs.FileInfo) error {
		// O_NONBLOCK means nothing for a file, and spares Go four system calls.
		f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
		if err != nil {
			return err
		}
		if err = fill(f); err == nil {
			err = spec.apply(f, old)
		}
		if err = errors.Join(err, f.Close()); err != nil {
			_ = dir.Remove(name)
		}
		return err
	})
}

func (spec File) apply(f *os.File, old fs.FileInfo) error {
	mode := fs.FileMode(0o644)
	if old != nil && old.Mode().IsRegular() {
		mode = old.Mode().Perm()
		if st := old.Sys().(*syscall.Stat_t); spec.Owner == nil {
			_ = f.Chown(int(st.Uid), int(st.Gid))
		}
	}
	if spec.Owner != nil {
		if err := f.Chown(spec.Owner.UID, spec.Owner.GID); err != nil {
			return err
		}
	}
	if spec.Mode != nil {
		mode = *spec.Mode
	}
	return f.Chmod(mode)
}
