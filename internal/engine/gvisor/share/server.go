// Package share serves a host folder to a sentry, over gVisor's lisafs protocol.
//
// Whatever the sentry asks, the server stays inside the folder, follows no link,
// and makes nothing but plain files, folders and links, none of them setuid. The
// guest sees every file as one user's; on the host they belong to the folder's owner.
package share

import (
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/lisafs"
	"gvisor.dev/gvisor/pkg/unet"

	"lull/internal/gitguard"
)

// Options describes what a Server serves.
type Options struct {
	// Root is a descriptor of the top of a mount.
	Root int
	// ProcSelfFD is a descriptor of /proc/self/fd.
	ProcSelfFD int
	// Direct hands Root to the sentry, which then works on it without the server.
	// The package's guarantees do not hold, so it is only for a sandbox's own disk.
	Direct bool
	// Attic is a descriptor of a private folder in which stand-ins are made.
	Attic int
	// GuestOwner is the user, and the group, that the guest sees on every file.
	GuestOwner uint32
	// KeepOwner gives what the guest makes to Root's owner.
	KeepOwner bool
	// Local lists the subfolders that are served empty, for the guest to mount on.
	Local []string
	// Git, unless nil, keeps git's hooks and settings from the guest. The server
	// fills in its Root and Made.
	Git *gitguard.Options
}

// Server serves one folder on one connection.
type Server struct {
	Options
	owner unix.Stat_t
	guard *gitguard.Guard // nil if nothing is guarded
	pins  *pin            // nil if nothing is local
	// nowhere is a deleted folder, which stands for each pin that shows nothing.
	nowhere int

	mu      sync.Mutex
	files   map[*file]uint64 // what the sentry holds, numbered from the oldest
	serial  uint64
	restore *restore // nil unless a saved kernel is being loaded
}

// Serve answers the sentry on socket, and takes the socket for its own.
func Serve(socket *unet.Socket, opts Options) (*Server, error) {
	s := &Server{Options: opts, files: map[*file]uint64{}}
	if err := unix.Fstat(opts.Root, &s.owner); err != nil {
		return nil, os.NewSyscallError("fstat", err)
	}
	if git := opts.Git; git != nil {
		git.Root, git.Made = opts.Root, s.giveToOwner
		s.guard = gitguard.New(*git)
	}
	if err := s.setLocal(opts.Local); err != nil {
		return nil, err
	}
	server := lisafs.NewServer()
	conn, err := server.CreateConnection(socket, "/", lisafs.ConnectionOpts{
		WalkStatSupported: true, SetAttrOnDeleted: true, AllocateOnDeleted: true, OpenOnDeleted: true,
	}, s)
	if err != nil {
		return nil, err
	}
	server.StartConnection(conn)
	return s, nil
}

// Mount implements lisafs.ConnectionImpl.
func (s *Server) Mount(conn *lisafs.Connection, node *lisafs.Node) (*lisafs.ControlFD, lisafs.Statx, int, error) {
	fd, err := s.reopen(s.Root, unix.O_PATH)
	if err != nil {
		return nil, lisafs.Statx{}, -1, err
	}
	stat, err := s.statOf(fd)
	donated := -1
	if err == nil && s.Direct {
		donated, err = s.reopen(fd, unix.O_RDONLY)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, lisafs.Statx{}, -1, err
	}
	node.IncRef()
	return s.newFile(conn, node, fd, s.pins, stat).FD(), stat, donated, nil
}

// MaxMessageSize implements lisafs.ConnectionImpl.
func (*Server) MaxMessageSize() uint32 { return lisafs.MaxMessageSize() }

// SupportedMessages implements lisafs.ConnectionImpl. It leaves out extended
// attributes, which could give a file capabilities.
func (*Server) SupportedMessages() []lisafs.MID {
	return []lisafs.MID{
		lisafs.Mount, lisafs.Channel, lisafs.FStat, lisafs.SetStat, lisafs.Walk, lisafs.WalkStat, lisafs.OpenAt,
		lisafs.OpenCreateAt, lisafs.Close, lisafs.FSync, lisafs.PWrite, lisafs.PRead, lisafs.MkdirAt, lisafs.MknodAt,
		lisafs.SymlinkAt, lisafs.LinkAt, lisafs.FStatFS, lisafs.FAllocate, lisafs.ReadLinkAt, lisafs.UnlinkAt,
		lisafs.RenameAt, lisafs.RenameAt2, lisafs.Getdents64, lisafs.BindAt,
	}
}

// reopen opens again the very file that fd refers to, whatever its name is now.
func (s *Server) reopen(fd, flags int) (int, error) {
	return openAt(s.ProcSelfFD, strconv.Itoa(fd), flags, 0)
}

func openPath(dir int, name string) (int, error) {
	return openAt(dir, name, unix.O_PATH|unix.O_NOFOLLOW, 0)
}

// lastFD leaves some descriptors free, so that a guest that holds many files
// cannot cut the host off from the keeper.
var lastFD = func() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<30)) - 128
}()

func openAt(dir int, name string, flags int, mode uint32) (int, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC|unix.O_NOCTTY, mode)
	if fd > lastFD {
		_ = unix.Close(fd)
		return -1, unix.ENFILE
	}
	return fd, err
}

// statOf describes fd as the guest is to see it.
func (s *Server) statOf(fd int) (lisafs.Statx, error) { return s.statAt(fd, "") }

func (s *Server) statAt(dir int, name string) (lisafs.Statx, error) {
	var st unix.Statx_t
	if err := unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st); err != nil {
		return lisafs.Statx{}, err
	}
	if st.Mode&unix.S_IFMT == unix.S_IFBLK {
		return lisafs.Statx{}, unix.EPERM
	}
	at := func(t unix.StatxTimestamp) lisafs.StatxTimestamp {
		return lisafs.StatxTimestamp{Sec: t.Sec, Nsec: t.Nsec}
	}
	return lisafs.Statx{
		Mask: st.Mask, Mode: st.Mode, Nlink: st.Nlink, Ino: st.Ino, Size: st.Size, Blksize: st.Blksize, Blocks: st.Blocks,
		UID: s.GuestOwner, GID: s.GuestOwner,
		DevMajor: st.Dev_major, DevMinor: st.Dev_minor, RdevMajor: st.Rdev_major, RdevMinor: st.Rdev_minor,
		Atime: at(st.Atime), Btime: at(st.Btime), Ctime: at(st.Ctime), Mtime: at(st.Mtime),
	}, nil
}
