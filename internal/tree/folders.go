package tree

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// folders is the open folders from the destination down to the latest entry.
type folders struct {
	open  []folder
	owner *Owner
}

type folder struct {
	*os.Root
	name string
	// A folder gets its mode and time when it is left, since it may be read-only, and
	// filling it changes its time.
	mode     *fs.FileMode
	modified time.Time
}

func newFolders(root *os.Root, owner *Owner) *folders { return &folders{[]folder{{Root: root}}, owner} }

func (f *folders) root() *os.Root { return f.open[0].Root }
func (f *folders) last() *folder  { return &f.open[len(f.open)-1] }

// enter returns the folder at steps, making what is missing.
func (f *folders) enter(steps []string) (*os.Root, error) {
	shared := 0
	for shared < len(steps) && shared+1 < len(f.open) && f.open[shared+1].name == steps[shared] {
		shared++
	}
	if err := f.leave(shared + 1); err != nil {
		return nil, err
	}
	for _, name := range steps[shared:] {
		if err := f.descend(name); err != nil {
			return nil, err
		}
	}
	return f.last().Root, nil
}

func (f *folders) descend(name string) error {
	parent := f.last()
	err := parent.Mkdir(name, 0o755)
	if err == nil && f.owner != nil {
		err = parent.Lchown(name, f.owner.UID, f.owner.GID)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	} else if !info.IsDir() {
		return syscall.ENOTDIR
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	f.open = append(f.open, folder{Root: dir, name: name})
	// OpenRoot follows a link, and a guest that shares this folder could have swapped one in.
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(info, opened) {
		return syscall.ENOTDIR
	}
	if info.Mode().Perm()&0o700 != 0o700 && dir.Chmod(".", info.Mode()|0o700) == nil {
		f.last().mode = new(info.Mode())
	}
	return nil
}

func (f *folders) make(steps []string, mode fs.FileMode, modified time.Time) error {
	dir, err := f.enter(steps)
	if err != nil {
		return err
	}
	f.last().mode, f.last().modified = &mode, modified
	if mode&0o055 != 0o055 {
		// What is private is so from the start.
		return dir.Chmod(".", mode|0o700)
	}
	return nil
}

// leave closes all but the first keep.
func (f *folders) leave(keep int) (err error) {
	for len(f.open) > keep {
		dir := f.last()
		if dir.mode != nil {
			err = errors.Join(err, about(dir.name, dir.Chtimes(".", dir.modified, dir.modified)), about(dir.name, dir.Chmod(".", *dir.mode)))
		}
		_ = dir.Close()
		f.open = f.open[:len(f.open)-1]
	}
	return err
}

func (f *folders) close() error { return f.leave(0) }
