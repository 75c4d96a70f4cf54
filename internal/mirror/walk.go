package mirror

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// place is one name in both trees.
type place struct {
	from, to     int // the folders that hold it
	name, toName string
	path         string // for errors
	depth        int
}

// check ends the pass on an error, unless the entry changed under it.
func (p *pass) check(at place, err error) (ok bool) {
	if err != nil && !errors.Is(err, errChanged) {
		p.fail(fmt.Errorf("copy %.300q: %w", at.path, err))
	}
	return err == nil
}

var errChanged = errors.New("it changed")

// reading explains a failure to reach something that was listed just before.
func reading(err error) error {
	for _, changed := range []error{unix.ENOENT, unix.ELOOP, unix.ENOTDIR, unix.EINVAL, unix.ENXIO} {
		if errors.Is(err, changed) {
			return errChanged
		}
	}
	return err
}

func openFolder(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// list takes no part of dir but its position.
func list(dir int) (names []string, err error) {
	for buf := make([]byte, 16<<10); ; {
		n, err := unix.ReadDirent(dir, buf)
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// folder brings the copy of a folder up to date.
func (p *pass) folder(at place, e *entry) {
	if at.depth > MaxDepth {
		p.check(at, fmt.Errorf("folders nest over %d deep", MaxDepth))
		return
	}
	from, err := openFolder(at.from, at.name)
	if !p.check(at, reading(err)) {
		return
	}
	defer closeFD(from)
	var st unix.Stat_t
	if !p.check(at, unix.Fstat(from, &st)) {
		return
	}
	same := e.settled && e.version == versionOf(&st)
	names := slices.Collect(maps.Keys(e.children))
	if !same {
		if names, err = list(from); !p.check(at, reading(err)) {
			return
		}
	}
	if at.depth == 0 {
		names = slices.DeleteFunc(names, func(name string) bool { return name == p.Skip })
	}
	f := &folder{pass: p, entry: e, at: at, from: from, to: -1, whole: true}
	if !p.dry {
		if f.to, err = f.open(); !p.check(at, err) {
			return
		}
		defer closeFD(f.to)
	}
	if !same && !p.dry {
		f.dropAllBut(names)
	}
	f.visit(names)
	if !p.dry && (f.touched || !same) && p.check(at, p.describe(from, f.to, &st)) {
		e.version, e.settled = versionOf(&st), f.whole && st.Ctim.Nano() < p.settledBefore
	}
}

// folder is one that is being walked.
type folder struct {
	*pass
	*entry
	at       place
	from, to int
	// touched is set once the copy's entries have changed, and whole until one is missed.
	touched, whole bool
}

func (f *folder) open() (int, error) {
	if f.children == nil {
		if err := unix.Mkdirat(f.at.to, f.at.toName, 0o700); err != nil {
			return -1, err
		}
		f.children, f.touched = map[string]*entry{}, true
	}
	return openFolder(f.at.to, f.at.toName)
}

func (f *folder) place(name string) place {
	return place{from: f.from, to: f.to, name: name, toName: name, path: f.at.path + "/" + name, depth: f.at.depth + 1}
}

// clear makes way for a new copy of an entry.
func (f *folder) clear(name string) {
	if !f.touched {
		// Its own mode may forbid changes.
		f.touched = f.check(f.at, unix.Fchmod(f.to, 0o700))
	}
	if f.children[name] != nil {
		f.check(f.place(name), removeTree(f.to, name))
		delete(f.children, name)
	}
}

func (f *folder) dropAllBut(names []string) {
	slices.Sort(names)
	for name := range f.children {
		if _, kept := slices.BinarySearch(names, name); !kept {
			f.clear(name)
		}
	}
}

func (f *folder) visit(names []string) {
	var helping sync.WaitGroup
	defer helping.Wait()
	for _, name := range names {
		if f.ctx.Err() != nil {
			return
		}
		var st unix.Stat_t
		err := reading(unix.Fstatat(f.from, name, &st, unix.AT_SYMLINK_NOFOLLOW))
		old, isFolder := f.children[name], st.Mode&unix.S_IFMT == unix.S_IFDIR
		if err == nil && !isFolder && old != nil && old.settled && old.version == versionOf(&st) {
			continue
		}
		at, e := f.place(name), old
		if err != nil || !isFolder || old == nil || old.children == nil {
			e = f.renew(at, &st, err)
		}
		if e == nil || !isFolder {
			continue
		}
		select {
		case f.helpers <- struct{}{}:
			helping.Go(func() {
				f.folder(at, e)
				<-f.helpers
			})
		default:
			f.folder(at, e)
		}
	}
}

// renew replaces the copy of an entry, but for what a folder holds. err is that of its stat.
func (f *folder) renew(at place, st *unix.Stat_t, err error) *entry {
	e, kind := new(entry), st.Mode&unix.S_IFMT
	if f.dry {
		if f.entries.Add(1) > littleEntries || f.bytes.Add(st.Blocks*512) > littleBytes {
			f.fail(errMuch)
		}
		return e
	}
	if f.clear(at.name); err == nil && f.Plain && kind != unix.S_IFDIR && kind != unix.S_IFREG && kind != unix.S_IFLNK {
		return nil
	}
	if err == nil && kind != unix.S_IFDIR {
		*e, err = f.linkOrCopy(at, st)
	}
	if !f.check(at, err) {
		f.whole = false
		return nil
	}
	f.children[at.name] = e
	return e
}

// removeTree is os.RemoveAll below a descriptor, for folders of any mode.
func removeTree(dir int, name string) error {
	err := unix.Unlinkat(dir, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = errors.Join(emptyFolder(dir, name), unix.Unlinkat(dir, name, unix.AT_REMOVEDIR))
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return os.NewSyscallError("unlink", err)
}

func emptyFolder(parent int, name string) error {
	dir, err := openFolder(parent, name)
	if err != nil {
		return err
	}
	defer closeFD(dir)
	_ = unix.Fchmod(dir, 0o700)
	names, err := list(dir)
	for _, name := range names {
		if err == nil {
			err = removeTree(dir, name)
		}
	}
	return err
}

func closeFD(fd int) { _ = unix.Close(fd) }
