package share

import (
	"io"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/lisafs"

	"lull/internal/engine/folder"
)

// restore answers a sentry that is loading a saved kernel. gVisor looks up every
// file that the guest held, and gives up if one is missing. It also makes again,
// for a moment, each deleted file that the guest held. For both, restore supplies
// a stand-in. The folder itself is never changed.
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
		err = s.SetLocal(index.Local)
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
	if fd, err := folder.OpenName(dir.host.Current(), name); err == nil {
		if stat, err := folder.Stat(fd, ""); err == nil && (h.IsStill(stat) || !known && stat.Mode&unix.S_IFMT == unix.S_IFREG) {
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
	fd, err := r.server.StandIn(mode, nil)
	if err != nil {
		return nil, lisafs.Statx{}, err
	}
	r.taken[key], r.made[key] = true, fd
	if fd, err = r.server.Reopen(fd, unix.O_PATH); err != nil {
		return nil, lisafs.Statx{}, err
	}
	return dir.child(name, fd)
}

// abandon turns f into a stale stand-in.
func (r *restore) abandon(f *file) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	fd, err := r.server.StandIn(f.host.Type|0o700, nil)
	if err != nil {
		return err
	}
	f.host.Close()
	f.host.FD, f.stale = fd, true
	return nil
}

// standIn returns an O_PATH descriptor of a nameless likeness of h.
func (r *restore) standIn(h *held) (int, error) {
	if h.Copy == nil {
		return r.server.StandIn(h.Mode, nil)
	}
	return r.server.StandIn(h.Mode, io.NewSectionReader(r.copies, *h.Copy, h.Size))
}
