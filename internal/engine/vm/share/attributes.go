package share

import (
	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
	"lull/internal/link"
)

// blockSize has programs write in large pieces, since each is a round trip.
const blockSize = 64 << 10

// pipeMark is what the host has for a pipe that the guest makes. A real one would stall any program
// that opened it, as git would one named .gitignore.
const pipeMark = unix.S_IFSOCK | unix.S_ISVTX

// hostMode returns what to store for the guest's mode.
func hostMode(mode uint32) uint32 {
	switch mode & unix.S_IFMT {
	case unix.S_IFIFO:
		return pipeMark | mode&0o777
	case unix.S_IFSOCK:
		return mode &^ unix.S_ISVTX
	}
	return mode
}

func guestMode(mode uint32) uint32 {
	if mode&(unix.S_IFMT|unix.S_ISVTX) == pipeMark {
		return unix.S_IFIFO | mode&0o777
	}
	return mode
}

// describe returns st as the guest is to see it.
func (s *Server) describe(st unix.Statx_t) fuse.Attr {
	// The guest has one device for all of the host's.
	if device := unix.Mkdev(st.Dev_major, st.Dev_minor); device != s.folder.Device() {
		st.Ino ^= device << 40
	}
	return fuse.Attr{
		Inode: st.Ino, Size: st.Size, Blocks: st.Blocks, BlockSize: blockSize,
		Mode: guestMode(uint32(st.Mode)), Links: st.Nlink, User: link.WorkspaceOwner, Group: link.WorkspaceOwner,
		Accessed: st.Atime.Sec, AccessedNanos: st.Atime.Nsec, Modified: st.Mtime.Sec, ModifiedNanos: st.Mtime.Nsec, Changed: st.Ctime.Sec, ChangedNanos: st.Ctime.Nsec,
	}
}

func (s *Server) getAttr(n *node) ([]byte, error) {
	st, err := s.stat(n)
	return fuse.Bytes(&fuse.AttrOut{Life: n.attrLife(st), Attr: s.describe(st)}), err
}

// setAttr ignores owners, since every file stays its host owner's.
func (s *Server) setAttr(n *node, r *fuse.Request) ([]byte, error) {
	in := fuse.Take[fuse.SetAttrIn](r)
	if r.Short {
		return nil, unix.EINVAL
	}
	s.touch(n)
	if h := s.handles[in.Handle]; in.Valid&fuse.SetHandle != 0 && in.Valid&fuse.SetSize != 0 && n.handles[h] && h.FD >= 0 && h.Writer == nil {
		if err := unix.Ftruncate(h.FD, int64(in.Size)); err != nil {
			return nil, err
		}
		in.Valid &^= fuse.SetSize
	}
	if in.Valid&(fuse.SetMode|fuse.SetSize|fuse.SetAccessed|fuse.SetModified) == 0 {
		return s.getAttr(n)
	}
	f, err := s.find(n)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if in.Valid&fuse.SetMode != 0 {
		if f.Type == unix.S_IFSOCK {
			in.Mode = in.Mode&0o777 | uint32(f.stat.Mode)&unix.S_ISVTX
		}
		err = f.Chmod(in.Mode)
	}
	if err == nil && in.Valid&fuse.SetSize != 0 {
		err = f.Truncate(in.Size)
	}
	if err == nil && in.Valid&(fuse.SetAccessed|fuse.SetModified) != 0 {
		at := func(set, now uint32, seconds int64, nanos uint32) unix.Timespec {
			if in.Valid&set == 0 {
				return unix.Timespec{Nsec: unix.UTIME_OMIT}
			} else if in.Valid&now != 0 {
				return unix.Timespec{Nsec: unix.UTIME_NOW}
			}
			return unix.Timespec{Sec: seconds, Nsec: int64(nanos)}
		}
		err = f.SetTimes([2]unix.Timespec{
			at(fuse.SetAccessed, fuse.SetAccessedNow, in.Accessed, in.AccessedNanos), at(fuse.SetModified, fuse.SetModifiedNow, in.Modified, in.ModifiedNanos),
		})
	}
	if err != nil {
		return nil, err
	}
	return s.getAttr(n)
}

func (s *Server) readLink(n *node) ([]byte, error) {
	f, err := s.find(n)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	target := make([]byte, unix.PathMax-1)
	size, err := unix.Readlinkat(f.FD, "", target)
	return target[:max(size, 0)], err
}

func (s *Server) statFS() ([]byte, error) {
	var st unix.Statfs_t
	err := unix.Fstatfs(s.folder.Root, &st)
	return fuse.Bytes(&fuse.StatFSOut{
		Blocks: st.Blocks, Free: st.Bfree, Available: st.Bavail, Files: st.Files, FreeFiles: st.Ffree,
		BlockSize: uint32(st.Bsize), FragmentSize: uint32(st.Frsize), NameSize: uint32(st.Namelen),
	}), err
}
