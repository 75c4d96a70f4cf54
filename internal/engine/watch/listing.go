package watch

import (
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// identity outlasts a rename, and a reboot of the host.
type identity struct {
	Inode uint64
	Born  int64
}

// status is what shows that a file has changed.
type status struct {
	File              identity
	Mode              uint16
	Size              uint64
	Modified, Changed int64
}

func (s status) is(fileType uint16) bool { return s.Mode&unix.S_IFMT == fileType }

func statusAt(dir int, name string) (status, error) {
	var st unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	nanos := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return status{identity{st.Ino, nanos(st.Btime)}, st.Mode, st.Size, nanos(st.Mtime), nanos(st.Ctime)}, err
}

// listing is a watched file at one moment.
type listing struct {
	Self    status
	Entries map[string]status
	// Partial marks a folder whose entries are not known.
	Partial bool
}

// maxEntries bounds the entries of all listings together.
const maxEntries = 250_000

// survey lists each watched file that it finds: at its last path, or else in a watched
// folder. With rewatch it first has the host watch the file, and leaves it out if that fails.
func (w *Watcher) survey(rewatch bool) map[*watch]*listing {
	found, lost := map[*watch]*listing{}, map[identity]*watch{}
	var unsearched []*watch
	room := maxEntries
	visit := func(x *watch, at string) bool {
		fd, err := w.Folder.OpenPath(at)
		if err != nil {
			return false
		}
		defer func() { _ = unix.Close(fd) }()
		// The top folder is the same one to the guest, even if it was made again.
		self, err := statusAt(fd, "")
		if err != nil || self.File != x.File && at != "/" || rewatch && !w.rewatch(x, fd) {
			return false
		}
		x.Path, x.File, found[x] = at, self.File, &listing{Self: self}
		if self.is(unix.S_IFDIR) {
			found[x].Entries, found[x].Partial = w.list(fd, at, room)
			room, unsearched = room-len(found[x].Entries), append(unsearched, x)
		}
		return true
	}
	for _, x := range w.byID {
		if !visit(x, x.Path) {
			lost[x.File] = x
		}
	}
	for i := 0; i < len(unsearched) && len(lost) > 0; i++ {
		dir := unsearched[i]
		for name, entry := range found[dir].Entries {
			if x := lost[entry.File]; x != nil && visit(x, path.Join(dir.Path, name)) {
				delete(lost, entry.File)
			}
		}
	}
	return found
}

func (w *Watcher) rewatch(x *watch, fd int) bool {
	wd, err := w.addToHost(fd, x.Mask)
	if err == nil {
		x.wd, w.byWD[wd] = wd, x
	}
	return err == nil
}

func (w *Watcher) list(fd int, at string, room int) (entries map[string]status, partial bool) {
	readable, err := unix.Openat(fd, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, true
	}
	dir := os.NewFile(uintptr(readable), at)
	defer func() { _ = dir.Close() }()
	// An empty folder, and one that has been deleted, give an error and no names.
	names, _ := dir.Readdirnames(room + 1)
	if len(names) > room {
		return nil, true
	}
	entries = make(map[string]status, len(names))
	for _, name := range names {
		if entry, err := statusAt(fd, name); err == nil && !w.Folder.Hides(at, name) {
			entries[name] = entry
		}
	}
	return entries, false
}
