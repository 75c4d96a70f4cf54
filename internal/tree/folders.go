package tree

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// folders is the open folders from the destination down to the latest entry.
type folders struct {
	open  []*folder
	owner *Owner // of the next that are made
	merge bool   // as in Options
}

type folder struct {
	*Folder
	name string
	// A folder gets its mode and time at the end, since it may be read-only, and
	// filling it changes its time.
	mode     *fs.FileMode
	modified time.Time
	// users counts the walk and the jobs that are not done with it.
	users atomic.Int32
}

func newFolders(root *Folder, merge bool) *folders {
	f := &folders{merge: merge}
	f.push(root, "")
	return f
}

func (f *folders) push(dir *Folder, name string) {
	f.open = append(f.open, &folder{Folder: dir, name: name})
	f.last().users.Add(1)
}

func (f *folders) root() *folder { return f.open[0] }
func (f *folders) last() *folder { return f.open[len(f.open)-1] }

// path returns a way to the last folder.
func (f *folders) path() string {
	path := f.root().Name()
	for _, dir := range f.open[1:] {
		path += "/" + dir.name
	}
	return path
}

// enter returns the folder at steps, making what is missing.
func (f *folders) enter(steps []string) (*folder, error) {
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
	return f.last(), nil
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
	} else if f.merge && info.Mode().Type() == fs.ModeSymlink {
		dir, err := OpenFolder(f.path() + "/" + name)
		if err == nil {
			f.push(dir, name)
		}
		return err
	} else if !info.IsDir() {
		return syscall.ENOTDIR
	}
	dir, err := parent.openFolder(name)
	if err != nil {
		return err
	}
	f.push(dir, name)
	// That follows a link, and a guest that shares this folder could have swapped one in.
	if opened, err := dir.self.Stat(); err != nil || !os.SameFile(info, opened) {
		return syscall.ENOTDIR
	}
	if info.Mode().Perm()&0o700 != 0o700 && dir.self.Chmod(info.Mode()|0o700) == nil {
		f.last().mode = new(info.Mode())
	}
	return nil
}

func (f *folders) make(steps []string, mode fs.FileMode, modified time.Time) error {
	dir, err := f.enter(steps)
	if err != nil {
		return err
	}
	dir.mode, dir.modified = &mode, modified
	if f.merge && f.owner != nil {
		if err := dir.self.Chown(f.owner.UID, f.owner.GID); err != nil {
			return err
		}
	}
	if mode&0o055 != 0o055 {
		// What is private is so from the start.
		return dir.self.Chmod(mode | 0o700)
	}
	return nil
}

// leave closes all but the first keep.
func (f *folders) leave(keep int) (err error) {
	for len(f.open) > keep {
		err, f.open = errors.Join(err, f.last().release()), f.open[:len(f.open)-1]
	}
	return err
}

func (f *folder) release() (err error) {
	if f.users.Add(-1) > 0 {
		return nil
	}
	if !f.modified.IsZero() {
		err = f.setModified(".", f.modified)
	}
	if f.mode != nil {
		err = cmp.Or(err, f.self.Chmod(*f.mode))
	}
	return about(f.name, cmp.Or(err, f.Close()))
}

func (f *folders) close() error { return f.leave(0) }
