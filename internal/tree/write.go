package tree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"syscall"
)

// Owner is a user and a group.
type Owner struct {
	UID, GID int
	// OnlyNew lets a file that is replaced keep the owner that it had.
	OnlyNew bool
}

// maker makes name, which must not exist, to take the place of old, if that is not nil.
type maker func(name string, old fs.FileInfo) error

// makeOrReplace is replace for what is made in one step, and needs no draft where the name is free.
func makeOrReplace(dir *Folder, name string, create maker) error {
	if err := create(name, nil); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return replace(dir, name, create)
}

// replace has create make a draft, which then takes the name in one step. So a failure
// loses nothing, and nothing is ever written through a link.
func replace(dir *Folder, name string, create maker) error {
	old, err := dir.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case old.IsDir():
		return syscall.EISDIR
	case !old.Mode().IsRegular() && old.Mode().Type() != fs.ModeSymlink:
		return errors.New("it is a device, a pipe or a socket, and is not replaced")
	}
	// A folder that takes only some kinds of file takes this too.
	draft := fmt.Sprintf(".lull-%x%.20s", rand.Uint64(), path.Ext(name))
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
	// Umask is the process's, if that is known. Most files then need no chmod.
	Umask *fs.FileMode
	// Small means that the contents are at hand, and go in one write.
	Small bool
}

// Write makes or replaces a file in dir, whole or not at all, with what fill writes.
func (spec File) Write(dir *Folder, name string, fill func(io.Writer) error) error {
	put := replace
	if spec.Small {
		put = makeOrReplace
	}
	return put(dir, name, func(name string, old fs.FileInfo) error {
		mode, owner := fs.FileMode(0o644), spec.Owner
		if old != nil && old.Mode().IsRegular() {
			st := old.Sys().(*syscall.Stat_t)
			if mode = old.Mode().Perm(); owner == nil || owner.OnlyNew {
				owner = &Owner{UID: int(st.Uid), GID: int(st.Gid)}
			}
		}
		if spec.Mode != nil {
			mode = *spec.Mode
		}
		f, err := dir.open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		if err = fill(f); err == nil && owner != nil {
			if err = f.chown(*owner); spec.Owner == nil {
				err = nil
			}
		}
		if err == nil && (spec.Umask == nil || mode != mode.Perm()&^*spec.Umask) {
			err = f.chmod(mode)
		}
		if err = errors.Join(err, f.Close()); err != nil {
			_ = dir.Remove(name)
		}
		return err
	})
}
