package share

import (
	"errors"

	"golang.org/x/sys/unix"

	"lull/internal/engine/folder"
	"lull/internal/engine/vm/share/fuse"
)

const (
	// maxHandles matters only where descriptors have not run out first.
	maxHandles = 1 << 16
	// maxGuarded bounds what the git guard holds back for writers.
	maxGuarded = 128
)

// handle is a file or folder that the guest has open. Its FD is -1 if a wake found that gone.
type handle struct {
	folder.Handle
	node   *node
	access uint32
}

func (s *Server) addHandle(id uint64, n *node, opened folder.Handle, flags uint32) {
	h := &handle{opened, n, flags & unix.O_ACCMODE}
	if n.handles == nil {
		n.handles = map[*handle]bool{}
	}
	s.handles[id], n.handles[h], s.lastHandle = h, true, max(s.lastHandle, id)
	if h.Writer != nil {
		s.guarded++
	}
}

// opened takes h, and returns what the guest is told of it.
func (s *Server) opened(n *node, h folder.Handle, flags uint32) (out fuse.OpenOut, err error) {
	if len(s.handles) >= maxHandles || h.Writer != nil && s.guarded >= maxGuarded {
		h.Close()
		return out, unix.ENFILE
	}
	out.Handle = s.lastHandle + 1
	s.addHandle(out.Handle, n, h, flags)
	if h.Writer != nil {
		// The guard must see each write whole, and may not store it as it came.
		out.Flags = fuse.DirectIO
	}
	return out, nil
}

// safeFlags keeps those that package folder takes.
func safeFlags(flags uint32) uint32 {
	return min(flags&unix.O_ACCMODE, unix.O_RDWR) | flags&unix.O_TRUNC
}

func (s *Server) open(n *node, r *fuse.Request) ([]byte, error) {
	flags := safeFlags(fuse.Take[uint32](r))
	f, err := s.find(n)
	h := folder.Handle{FD: -1}
	if err == nil {
		defer f.Close()
		h, err = f.Open(flags, false)
	} else if errors.Is(err, unix.ENOENT) {
		// A deleted folder can be opened, and is empty.
		err = nil
	}
	if err != nil {
		return nil, err
	}
	if flags&unix.O_TRUNC != 0 {
		s.touch(n)
	}
	out, err := s.opened(n, h, flags)
	if now := (stamp{f.stat.Size, f.stat.Mtime, f.stat.Ctime}); now != n.opened {
		n.opened = now
	} else if n.attrLife(f.stat) > 0 {
		out.Flags |= fuse.KeepCache
	}
	return fuse.Bytes(&out), err
}

func (s *Server) create(dir *node, r *fuse.Request) ([]byte, error) {
	in := fuse.Take[fuse.CreateIn](r)
	f, name, err := s.findEntry(dir, r)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	flags := safeFlags(in.Flags) &^ unix.O_TRUNC
	h, err := f.Create(name, in.Mode, flags)
	if errors.Is(err, unix.EEXIST) && in.Flags&unix.O_EXCL == 0 {
		// The host got there first. This has the guest's kernel look again.
		return nil, unix.ESTALE
	} else if err != nil {
		return nil, err
	}
	var entry fuse.EntryOut
	var n *node
	st, err := folder.Stat(h.FD, "")
	if err == nil {
		entry, n, err = s.enter(dir, name, st)
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	s.touch(dir, n)
	out, err := s.opened(n, h, flags)
	if err != nil {
		s.forget(n.id, 1)
	}
	return append(fuse.Bytes(&entry), fuse.Bytes(&out)...), err
}

// onHandle carries out a request whose first field is a handle.
func (s *Server) onHandle(r *fuse.Request) ([]byte, error) {
	id := fuse.Take[uint64](&fuse.Request{Rest: r.Rest})
	h := s.handles[id]
	switch {
	case h == nil:
		return nil, unix.EBADF
	case r.Op == fuse.Release || r.Op == fuse.ReleaseDir:
		s.release(id, h)
		return nil, nil
	case h.FD < 0 && h.node.isDir():
		return nil, nil
	case h.FD < 0:
		return nil, unix.ESTALE
	case r.Op == fuse.Fsync || r.Op == fuse.FsyncDir:
		return nil, s.sync(h, r.Unique)
	case r.Op == fuse.Allocate:
		in := fuse.Take[fuse.SpanIn](r)
		s.touch(h.node)
		return nil, h.Allocate(in.Mode, in.Offset, in.Size)
	case r.Op == fuse.Seek:
		in := fuse.Take[[3]int64](r)
		offset, err := unix.Seek(h.FD, in[1], int(uint32(in[2])))
		return fuse.Bytes(&offset), err
	}
	in := fuse.Take[fuse.TransferIn](r)
	switch {
	case r.Short || in.Size > fuse.MaxData || in.Offset < 0:
		return nil, unix.EINVAL
	case r.Op == fuse.Read:
		return h.read(in)
	case r.Op == fuse.Write:
		size, err := s.write(h, in, r.Rest)
		return fuse.Bytes(&[2]uint32{uint32(size)}), err
	}
	return s.list(h, in, r.Op == fuse.ReadDirPlus)
}

func (s *Server) release(id uint64, h *handle) {
	if h.access != unix.O_RDONLY {
		s.touch(h.node)
	}
	if h.Writer != nil {
		s.guarded--
	}
	if h.FD >= 0 {
		h.Close()
	}
	delete(s.handles, id)
	delete(h.node.handles, h)
	s.collect(h.node)
}

// read stops short only at the end of the file, as the guest's kernel takes it to.
func (h *handle) read(in fuse.TransferIn) ([]byte, error) {
	data := make([]byte, in.Size)
	for size := 0; size < len(data); {
		n, err := unix.Pread(h.FD, data[size:], in.Offset+int64(size))
		if n <= 0 {
			return data[:size], err
		}
		size += n
	}
	return data, nil
}

func (s *Server) write(h *handle, in fuse.TransferIn, data []byte) (int, error) {
	if len(data) != int(in.Size) {
		return 0, unix.EINVAL
	}
	s.touch(h.node)
	if h.Writer != nil {
		size, err := folder.File{Folder: s.folder, FD: h.FD}.WriteGuarded(h.Handle, data, uint64(in.Offset))
		return int(size), err
	}
	if in.OpenFlags&unix.O_APPEND != 0 && in.Origin&fuse.FromCache == 0 {
		// The guest may not know yet what the host has added.
		return unix.Pwritev2(h.FD, [][]byte{data}, in.Offset, unix.RWF_APPEND)
	}
	return unix.Pwrite(h.FD, data, in.Offset)
}

// sync lets other requests go on meanwhile, unless there are many like it.
func (s *Server) sync(h *handle, unique uint64) error {
	select {
	case s.syncing <- struct{}{}:
	default:
		return unix.Fsync(h.FD)
	}
	fd, err := duplicate(h.FD)
	if err != nil {
		<-s.syncing
		return err
	}
	go func() {
		defer func() { <-s.syncing }()
		err := errors.Join(unix.Fsync(fd), unix.Close(fd))
		s.inTurn(func() { s.reply(unique, nil, err) })
	}()
	return errLater
}

func (s *Server) awaitSyncs() {
	for range cap(s.syncing) {
		s.syncing <- struct{}{}
	}
	for range cap(s.syncing) {
		<-s.syncing
	}
}
