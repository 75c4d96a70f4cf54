package share

import (
	"errors"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/fsutil"
	"gvisor.dev/gvisor/pkg/lisafs"
	"gvisor.dev/gvisor/pkg/marshal/primitive"

	"lull/internal/engine/folder"
)

// openFile is a file or folder that the sentry has open. It implements
// lisafs.OpenFDImpl.
type openFile struct {
	lisafs.OpenFD
	handle folder.Handle
	file   *file
}

func (f *file) Open(flags uint32) (*lisafs.OpenFD, int, error) {
	h, err := f.open(flags)
	if r := f.server.restoring(); err != nil && r != nil {
		// The host has locked it away, say by running it. The wake goes on.
		if err = r.abandon(f); err == nil {
			h, err = f.open(flags)
		}
	}
	if err != nil {
		return nil, -1, err
	}
	open, donated := f.opened(h, flags)
	return open, donated, nil
}

func (f *file) open(flags uint32) (folder.Handle, error) {
	return f.host.Open(flags, f.server.restoring() != nil)
}

// opened takes h. For a regular file it also returns a copy for the sentry,
// which then reads, writes and maps the file by itself.
func (f *file) opened(h folder.Handle, flags uint32) (open *lisafs.OpenFD, donated int) {
	o := &openFile{file: f, handle: h}
	o.Init(f.FD(), flags, o)
	f.opens.Add(1)
	donated = -1
	if f.IsRegular() && !f.stale && h.Writer == nil {
		// Without a copy the sentry works through Read and Write.
		donated, _ = unix.FcntlInt(uintptr(h.FD), unix.F_DUPFD_CLOEXEC, 0)
	}
	return &o.OpenFD, donated
}

func (o *openFile) FD() *lisafs.OpenFD { return &o.OpenFD }

func (o *openFile) Close() {
	o.file.opens.Add(-1)
	o.handle.Close()
}

func (o *openFile) Stat() (lisafs.Statx, error) { return o.file.Stat() }
func (o *openFile) Sync() error                 { return unix.Fsync(o.handle.FD) }
func (*openFile) Flush() error                  { return nil }
func (*openFile) Renamed()                      {}

func (o *openFile) Read(buf []byte, offset uint64) (uint64, error) {
	return o.transfer(unix.Pread, buf, offset)
}

func (o *openFile) Write(buf []byte, offset uint64) (uint64, error) {
	if o.handle.Writer != nil {
		return o.file.host.WriteGuarded(o.handle, buf, offset)
	}
	return o.transfer(unix.Pwrite, buf, offset)
}

func (o *openFile) transfer(move func(int, []byte, int64) (int, error), buf []byte, offset uint64) (uint64, error) {
	if o.file.stale {
		return 0, unix.ESTALE
	}
	n, err := move(o.handle.FD, buf, int64(offset))
	return uint64(max(n, 0)), err
}

func (o *openFile) Allocate(mode, offset, length uint64) error {
	return o.handle.Allocate(uint32(mode), offset, length)
}

// Getdent64 records about count bytes of entries, measured as the kernel does.
func (o *openFile) Getdent64(count uint32, rewind bool, record func(lisafs.Dirent64)) error {
	pin := o.file.host.Pin
	if rewind {
		if pin != nil {
			o.listPins(record)
		}
		if _, err := unix.Seek(o.handle.FD, 0, 0); err != nil {
			return err
		}
	}
	buf := make([]byte, 16<<10)
	for left := int(count); left >= fsutil.UnixDirentMaxSize; {
		n, err := unix.Getdents(o.handle.FD, buf[:min(left, len(buf))])
		// A folder that has been removed reads as empty.
		if n == 0 || errors.Is(err, unix.ENOENT) {
			break
		} else if err != nil {
			return err
		}
		left -= n
		fsutil.ParseDirents(buf[:n], func(ino uint64, offset int64, fileType uint8, name string, _ uint16) {
			if pin.Child(name) == nil {
				record(lisafs.Dirent64{Ino: primitive.Uint64(ino), Off: primitive.Uint64(offset), Type: primitive.Uint8(fileType), Name: lisafs.SizedString(name)})
			}
		})
	}
	return nil
}

// listPins starts a listing of a pinned folder, whose host entries of those names
// the caller then leaves out.
func (o *openFile) listPins(record func(lisafs.Dirent64)) {
	dir := o.file.host
	dir.Refresh(o.handle)
	for name, p := range dir.Pin.Children {
		record(lisafs.Dirent64{Ino: primitive.Uint64(p.Inode), Type: unix.DT_DIR, Name: lisafs.SizedString(name)})
	}
}
