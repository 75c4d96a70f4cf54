package share

import (
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/lisafs"
)

// restore answers a sentry that is loading a saved kernel. gVisor looks up every
// file that the guest held, and gives up if one is missing. It also makes again,
// for a moment, each deleted file that the guest held. For both, restore supplies
// a stand-in: a real file, made in the attic and unlinked at once, which behaves
// as any deleted file does. The folder itself is never changed.
type restore struct {
	server *Server
	copies *os.File
	held   map[string]*held

	mu    sync.Mutex
	taken map[entry]bool
	made  map[entry]int // stand-ins that gVisor made, and is about to look up
}

type entry struct {
	dir  *file
	name string
}

// BeginRestore reads what SaveHeld wrote. The caller keeps in open until it has
// called the returned function, once the kernel is loaded.
func (s *Server) BeginRestore(in *os.File) (watches []byte, end func(), err error) {
	info, err := in.Stat()
	if err != nil {
		return nil, nil, err
	}
	r := &restore{server: s, copies: in, taken: map[entry]bool{}, made: map[entry]int{}}
	index, err := readIndex(in, info.Size())
	if err == nil {
		err = s.setLocal(index.Local)
	}
	if err != nil {
		return nil, nil, err
	}
	r.held = index.byPath()
	s.setRestore(r)
	return index.Watches, func() {
		s.setRestore(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, fd := range r.made {
			_ = unix.Close(fd)
		}
	}, nil
}

func (s *Server) setRestore(r *restore) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restore = r
}

func (s *Server) restoring() *restore {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.restore
}

func (r *restore) find(dir *file, name string) (*file, lisafs.Statx, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := entry{dir, name}
	r.taken[key] = true
	if fd, ok := r.made[key]; ok {
		delete(r.made, key)
		return dir.child(name, fd)
	}
	h, known := r.held[path.Join(dir.Node().FilePath(), name)]
	if !known {
		// A second name of a file that the guest holds by its first.
		h = &held{Mode: unix.S_IFREG | 0o644}
	}
	if fd, err := openPath(dir.current(), name); err == nil {
		if stat, err := r.server.statOf(fd); err == nil && (h.isStill(stat) || !known && stat.Mode&unix.S_IFMT == unix.S_IFREG) {
			return dir.child(name, fd)
		}
		_ = unix.Close(fd)
	}
	fd, err := r.standIn(h)
	if err != nil {
		return nil, lisafs.Statx{}, err
	}
	child, stat, err := dir.child(name, fd)
	if err == nil {
		child.stale = child.IsRegular() && h.Copy == nil
	}
	return child, stat, err
}

// create refuses a name that is in use, and gVisor then picks another.
func (r *restore) create(dir *file, name string, mode uint32) (*file, lisafs.Statx, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := entry{dir, name}
	if r.taken[key] {
		return nil, lisafs.Statx{}, unix.EEXIST
	}
	fd, err := r.standIn(&held{Mode: mode})
	if err != nil {
		return nil, lisafs.Statx{}, err
	}
	r.taken[key], r.made[key] = true, fd
	if fd, err = r.server.reopen(fd, unix.O_PATH); err != nil {
		return nil, lisafs.Statx{}, err
	}
	return dir.child(name, fd)
}

// abandon turns f into a stale stand-in.
func (r *restore) abandon(f *file) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	fd, err := r.standIn(&held{Mode: uint32(f.FileType()) | 0o700})
	if err != nil {
		return err
	}
	_ = unix.Close(f.fd)
	f.fd, f.stale = fd, true
	return nil
}

// standIn returns an O_PATH descriptor of a nameless likeness of h.
func (r *restore) standIn(h *held) (int, error) {
	fd, err := r.server.nameless(h.Mode)
	if err == nil && h.Copy != nil {
		if err = r.fill(fd, h); err != nil {
			_ = unix.Close(fd)
		}
	}
	return fd, err
}

// nameless makes a file of that type and mode in the attic, and unlinks it. Calls
// must not overlap.
func (s *Server) nameless(mode uint32) (fd int, err error) {
	const name = "stand-in"
	attic, unlinkFlags := s.Attic, 0
	switch fileType := mode & unix.S_IFMT; fileType {
	case unix.S_IFDIR:
		err, unlinkFlags = unix.Mkdirat(attic, name, safeMode(mode, true)), unix.AT_REMOVEDIR
	case unix.S_IFLNK:
		err = unix.Symlinkat("deleted", attic, name)
	default:
		err = unix.Mknodat(attic, name, fileType|safeMode(mode, false), 0)
	}
	if err != nil {
		return -1, err
	}
	fd, err = openPath(attic, name)
	if err = errors.Join(err, unix.Unlinkat(attic, name, unlinkFlags)); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (r *restore) fill(fd int, h *held) error {
	writable, err := r.server.reopen(fd, unix.O_WRONLY)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(writable), "stand-in "+strconv.Quote(string(h.Path)))
	_, err = io.Copy(out, io.NewSectionReader(r.copies, *h.Copy, h.Size))
	return errors.Join(err, out.Close())
}
