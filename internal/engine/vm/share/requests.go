package share

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
)

// errLater says that a request has no reply now.
var errLater = errors.New("no reply")

func errnoOf(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok || err == nil {
		return errno
	}
	return unix.EIO
}

func (s *Server) serve(r *fuse.Request) {
	if r.Short {
		return
	}
	// What changes between these two is the guest's own doing.
	s.notice()
	reply, err := s.carryOut(r)
	if !errors.Is(err, errLater) {
		s.reply(r.Unique, reply, err)
	}
	if len(s.cache.touched) > 0 {
		s.notice()
		s.cache.touched = s.cache.touched[:0]
	}
	s.announce()
}

func (s *Server) reply(unique uint64, reply []byte, err error) {
	if err != nil {
		reply = nil
	}
	header := fuse.OutHeader{Code: -int32(errnoOf(err)), Unique: unique}
	header.Size = uint32(len(fuse.Bytes(&header)) + len(reply))
	s.post(fuse.Kernel, fuse.Bytes(&header), reply)
}

// offered leaves out locks, which the guest's kernel then keeps by itself, and the caching of writes.
const offered = fuse.AsyncRead | fuse.TruncateOnOpen | fuse.BigWrites | fuse.DataFollowsMtime | fuse.ListWithEntries | fuse.OnlyWhenUseful |
	fuse.ParallelLookups | fuse.DropsPrivileges | fuse.HasMaxPages | fuse.CacheLinks

func (s *Server) carryOut(r *fuse.Request) ([]byte, error) {
	switch r.Op {
	case fuse.Init:
		return fuse.Bytes(&fuse.InitOut{
			Major: fuse.Major, Minor: fuse.Minor, Flags: offered, MaxReadAhead: fuse.MaxData, MaxWrite: fuse.MaxData, MaxPages: fuse.MaxData / 4096,
			MaxBackground: 16, Congestion: 12, TimeGrain: 1,
		}), nil
	case fuse.Forget, fuse.BatchForget:
		for _, forgotten := range r.Forgotten() {
			s.forget(forgotten.Node, forgotten.Count)
		}
		return nil, errLater
	case fuse.Interrupt:
		return nil, errLater
	case fuse.StatFS:
		return s.statFS()
	case fuse.Read, fuse.Write, fuse.Fsync, fuse.FsyncDir, fuse.Release, fuse.ReleaseDir, fuse.Allocate, fuse.Seek, fuse.ReadDir, fuse.ReadDirPlus:
		return s.onHandle(r)
	}
	n := s.nodes[r.Node]
	if n == nil {
		return nil, unix.ESTALE
	}
	switch r.Op {
	case fuse.Lookup:
		return s.lookUp(n, r)
	case fuse.GetAttr:
		return s.getAttr(n)
	case fuse.SetAttr:
		return s.setAttr(n, r)
	case fuse.ReadLink:
		return s.readLink(n)
	case fuse.Open, fuse.OpenDir:
		return s.open(n, r)
	case fuse.Create:
		return s.create(n, r)
	case fuse.Mknod, fuse.Mkdir, fuse.Symlink:
		return s.make(n, r)
	case fuse.Link:
		return s.link(n, r)
	case fuse.Unlink, fuse.Rmdir:
		return nil, s.unlink(n, r)
	case fuse.Rename, fuse.Rename2:
		return nil, s.rename(n, r)
	}
	// The guest's kernel does without the rest, extended attributes among them, and does not ask again.
	return nil, unix.ENOSYS
}

// checkName passes only what can be one entry of a folder.
func checkName(name string) error {
	switch {
	case name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00"):
		return unix.EINVAL
	case len(name) > unix.NAME_MAX:
		return unix.ENAMETOOLONG
	}
	return nil
}

// takeName takes a name in dir, and also fails if r has run short.
func takeName(dir *node, r *fuse.Request) (string, error) {
	switch name := r.Text(); {
	case r.Short:
		return "", unix.EINVAL
	case dir == nil:
		return "", unix.ESTALE
	case !dir.isDir():
		return "", unix.ENOTDIR
	default:
		return name, checkName(name)
	}
}

// findEntry is takeName, and also finds dir.
func (s *Server) findEntry(dir *node, r *fuse.Request) (f found, name string, err error) {
	if name, err = takeName(dir, r); err == nil {
		f, err = s.find(dir)
	}
	return f, name, err
}
