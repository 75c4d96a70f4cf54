package share

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/lisafs"

	"lull/internal/engine/folder"
)

// file is a file, folder or link that the sentry holds. It implements
// lisafs.ControlFDImpl; package lisafs has checked every name that reaches it.
type file struct {
	lisafs.ControlFD
	refusals
	server *Server
	host   folder.File
	// stale marks an empty stand-in for a file whose contents are gone.
	stale bool
	opens atomic.Int32
}

func (s *Server) newFile(conn *lisafs.Connection, node *lisafs.Node, host folder.File, stat lisafs.Statx) *file {
	host.Folder, host.Type = s.Folder, uint32(stat.Mode)&unix.S_IFMT
	f := &file{server: s, host: host}
	f.Init(conn, node, linux.FileMode(stat.Mode), f)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	s.files[f] = s.serial
	return f
}

// child takes fd, which is what name in f stands for.
func (f *file) child(name string, fd int) (*file, lisafs.Statx, error) {
	p := f.host.Pin.Child(name)
	stat, err := f.server.describe(f.server.StatPinned(fd, p))
	if err != nil {
		_ = unix.Close(fd)
		return nil, stat, err
	}
	var node *lisafs.Node
	f.Node().WithChildrenMu(func() {
		if node = f.Node().LookupChildLocked(name); node != nil {
			node.IncRef()
		} else {
			node = new(lisafs.Node)
			node.InitLocked(name, f.Node())
		}
	})
	return f.server.newFile(f.Conn(), node, folder.File{FD: fd, Pin: p}, stat), stat, nil
}

func (f *file) FD() *lisafs.ControlFD {
	if f == nil {
		return nil
	}
	return &f.ControlFD
}

func (f *file) Close() {
	f.server.mu.Lock()
	defer f.server.mu.Unlock()
	delete(f.server.files, f)
	f.host.Close()
}

func (f *file) Stat() (lisafs.Statx, error) { return f.server.describe(f.host.Stat()) }

// SetStat ignores owners, since every file stays its host owner's.
func (f *file) SetStat(req lisafs.SetStatReq) (failed uint32, failure error) {
	set := func(mask uint32, do func() error) {
		if req.Mask&mask == 0 {
			return
		}
		if err := do(); err != nil {
			failed, failure = failed|req.Mask&mask, err
		}
	}
	set(unix.STATX_MODE, func() error {
		if !f.IsRegular() && !f.IsDir() {
			return unix.EOPNOTSUPP
		}
		return f.host.Chmod(req.Mode)
	})
	set(unix.STATX_SIZE, func() error { return f.host.Truncate(req.Size) })
	set(unix.STATX_ATIME|unix.STATX_MTIME, func() error {
		times := [2]unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_OMIT}}
		if req.Mask&unix.STATX_ATIME != 0 {
			times[0] = unix.Timespec{Sec: req.Atime.Sec, Nsec: req.Atime.Nsec}
		}
		if req.Mask&unix.STATX_MTIME != 0 {
			times[1] = unix.Timespec{Sec: req.Mtime.Sec, Nsec: req.Mtime.Nsec}
		}
		return f.host.SetTimes(times)
	})
	return failed, failure
}

func (f *file) Walk(name string) (*lisafs.ControlFD, lisafs.Statx, error) {
	find := f.find
	if r := f.server.restoring(); r != nil && f.host.Pin.Child(name) == nil {
		find = func(name string) (*file, lisafs.Statx, error) { return r.find(f, name) }
	}
	child, stat, err := find(name)
	return child.FD(), stat, err
}

func (f *file) find(name string) (*file, lisafs.Statx, error) {
	fd, err := f.server.OpenEntry(f.host.Current(), name, f.host.Pin.Child(name))
	if err != nil {
		return nil, lisafs.Statx{}, err
	}
	return f.child(name, fd)
}

// WalkStat stops, with no error, at the first name that is missing or is no folder.
func (f *file) WalkStat(path lisafs.StringArray, record func(lisafs.Statx)) error {
	dir, p := f.host.Current(), f.host.Pin
	leave := func() {
		if dir != f.host.FD {
			_ = unix.Close(dir)
		}
	}
	defer leave()
	for i, name := range path {
		var stat lisafs.Statx
		var err error
		if name == "" {
			// Only the first name can be empty, and then it stands for f.
			stat, err = f.server.describe(f.server.StatPinned(dir, p))
		} else {
			p = p.Child(name)
			stat, err = f.server.describe(f.server.StatEntry(dir, name, p))
		}
		if err == nil {
			record(stat)
			if stat.Mode&unix.S_IFMT != unix.S_IFDIR || i == len(path)-1 {
				return nil
			}
		}
		if err == nil && name != "" {
			var next int
			if next, err = f.server.OpenEntry(dir, name, p); err == nil {
				leave()
				dir = next
			}
		}
		if folder.IsMissing(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (f *file) Readlink(buffer func(uint32) []byte) (uint16, error) {
	n, err := unix.Readlinkat(f.host.FD, "", buffer(unix.PathMax))
	return uint16(max(n, 0)), err
}

func (f *file) StatFS() (lisafs.StatFS, error) {
	var s unix.Statfs_t
	err := unix.Fstatfs(f.host.FD, &s)
	return lisafs.StatFS{
		Type: uint64(s.Type), BlockSize: s.Bsize, Blocks: s.Blocks, BlocksFree: s.Bfree, BlocksAvailable: s.Bavail,
		Files: s.Files, FilesFree: s.Ffree, NameLength: uint64(s.Namelen),
	}, err
}

func (*file) Renamed() {}

// refusals is the part of lisafs.ControlFDImpl that the server does not offer.
// Refused with EPERM, a socket or a named pipe is kept in the sentry's memory.
type refusals struct{}

func (refusals) Connect(uint32) (int, error) { return -1, unix.EPERM }

func (refusals) ConnectWithCreds(uint32, lisafs.UID, lisafs.GID) (int, error) { return -1, unix.EPERM }

func (refusals) ConnectWithGroups(uint32, lisafs.UID, lisafs.GID, []lisafs.GID) (int, error) {
	return -1, unix.EPERM
}

func (refusals) BindAt(string, uint32, linux.FileMode, lisafs.UID, lisafs.GID) (*lisafs.ControlFD, lisafs.Statx, *lisafs.BoundSocketFD, int, error) {
	return nil, lisafs.Statx{}, nil, -1, unix.EPERM
}

func (refusals) GetXattr(string, uint32, func(uint32) []byte) (uint16, error) {
	return 0, unix.EOPNOTSUPP
}
func (refusals) SetXattr(string, string, uint32) error        { return unix.EOPNOTSUPP }
func (refusals) ListXattr(uint64) (lisafs.StringArray, error) { return nil, unix.EOPNOTSUPP }
func (refusals) RemoveXattr(string) error                     { return unix.EOPNOTSUPP }
