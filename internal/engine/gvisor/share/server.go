// Package share serves a host folder to a sentry, over gVisor's lisafs protocol.
//
// Whatever the sentry asks, the server stays inside the folder, follows no link,
// and makes nothing but plain files, folders and links, none of them setuid. The
// guest sees every file as one user's; on the host they belong to the folder's owner.
package share

import (
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/lisafs"
	"gvisor.dev/gvisor/pkg/unet"

	"lull/internal/engine/folder"
)

// Options describes what a Server serves.
type Options struct {
	folder.Options
	// Direct hands Root to the sentry, which then works on it without the server.
	// The package's guarantees do not hold, so it is only for a sandbox's own disk.
	Direct bool
	// GuestOwner is the user, and the group, that the guest sees on every file.
	GuestOwner uint32
}

// Server serves one folder on one connection.
type Server struct {
	*folder.Folder
	direct     bool
	guestOwner uint32

	mu      sync.Mutex
	files   map[*file]uint64 // what the sentry holds, numbered from the oldest
	serial  uint64
	restore *restore // nil unless a saved kernel is being loaded
}

// Serve answers the sentry on socket, and takes the socket for its own.
func Serve(socket *unet.Socket, opts Options) (*Server, error) {
	served, err := folder.New(opts.Options)
	if err != nil {
		return nil, err
	}
	s := &Server{Folder: served, direct: opts.Direct, guestOwner: opts.GuestOwner, files: map[*file]uint64{}}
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
	fd, err := s.Reopen(s.Root, unix.O_PATH)
	if err != nil {
		return nil, lisafs.Statx{}, -1, err
	}
	stat, err := s.describe(folder.Stat(fd, ""))
	donated := -1
	if err == nil && s.direct {
		donated, err = s.Reopen(fd, unix.O_RDONLY)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, lisafs.Statx{}, -1, err
	}
	node.IncRef()
	return s.newFile(conn, node, folder.File{FD: fd, Pin: s.Pins, Top: true}, stat).FD(), stat, donated, nil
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

// describe returns st as the guest is to see it.
func (s *Server) describe(st unix.Statx_t, err error) (lisafs.Statx, error) {
	if err != nil {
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
		UID: s.guestOwner, GID: s.guestOwner,
		DevMajor: st.Dev_major, DevMinor: st.Dev_minor, RdevMajor: st.Rdev_major, RdevMinor: st.Rdev_minor,
		Atime: at(st.Atime), Btime: at(st.Btime), Ctime: at(st.Ctime), Mtime: at(st.Mtime),
	}, nil
}
