package share

import (
	"errors"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/fsutil"
	"gvisor.dev/gvisor/pkg/lisafs"
	"gvisor.dev/gvisor/pkg/marshal/primitive"

	"lull/internal/gitguard"
)

// openFile is a file or folder that the sentry has open. It implements
// lisafs.OpenFDImpl.
type openFile struct {
	lisafs.OpenFD
	handle
	file *file
}

// handle is an open descriptor.
type handle struct {
	fd int
	// writer, unless nil, must pass all that is written.
	writer *gitguard.Writer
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

func (f *file) open(flags uint32) (h handle, err error) {
	reopen := func() (err error) {
		h.fd, err = f.reopen(flags)
		return err
	}
	access := gitguard.Write
	switch {
	case flags == unix.O_RDONLY:
		err = reopen()
		return h, err
	case flags&unix.O_TRUNC != 0:
		access = gitguard.Empty
	case f.server.restoring() != nil:
		access = gitguard.Resume
	}
	h.writer, err = f.guardChange(access, reopen)
	return h, err
}

func (f *file) reopen(flags uint32) (int, error) {
	if !f.IsRegular() && !f.IsDir() {
		return -1, unix.EPERM
	}
	fd, err := f.server.reopen(f.current(), int(flags))
	if err != nil || flags == unix.O_RDONLY {
		return fd, err
	}
	// The kernel drops privileges from a file on a write, but not through a mapping.
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && st.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 {
		err = unix.Fchmod(fd, safeMode(st.Mode, false))
	}
	if _, absent := unix.Fgetxattr(fd, capabilities, nil); err == nil && absent == nil {
		err = unix.EPERM
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

const capabilities = "security.capability"

// opened takes h. For a regular file it also returns a copy for the sentry,
// which then reads, writes and maps the file by itself.
func (f *file) opened(h handle, flags uint32) (open *lisafs.OpenFD, donated int) {
	o := &openFile{file: f, handle: h}
	o.Init(f.FD(), flags, o)
	f.opens.Add(1)
	donated = -1
	if f.IsRegular() && !f.stale && h.writer == nil {
		// Without a copy the sentry works through Read and Write.
		donated, _ = unix.FcntlInt(uintptr(h.fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	return &o.OpenFD, donated
}

func (o *openFile) FD() *lisafs.OpenFD { return &o.OpenFD }

func (o *openFile) Close() {
	o.file.opens.Add(-1)
	if o.writer != nil {
		o.writer.Close()
	}
	_ = unix.Close(o.fd)
}

func (o *openFile) Stat() (lisafs.Statx, error) { return o.file.Stat() }
func (o *openFile) Sync() error                 { return unix.Fsync(o.fd) }
func (*openFile) Flush() error                  { return nil }
func (*openFile) Renamed()                      {}

func (o *openFile) Read(buf []byte, offset uint64) (uint64, error) {
	return o.transfer(unix.Pread, buf, offset)
}

func (o *openFile) Write(buf []byte, offset uint64) (uint64, error) {
	if o.writer != nil {
		return o.writeGuarded(buf, offset)
	}
	return o.transfer(unix.Pwrite, buf, offset)
}

func (o *openFile) transfer(move func(int, []byte, int64) (int, error), buf []byte, offset uint64) (uint64, error) {
	if o.file.stale {
		return 0, unix.ESTALE
	}
	n, err := move(o.fd, buf, int64(offset))
	return uint64(max(n, 0)), err
}

func (o *openFile) Allocate(mode, offset, length uint64) error {
	if o.writer != nil {
		return unix.EOPNOTSUPP
	}
	return unix.Fallocate(o.fd, uint32(mode), int64(offset), int64(length))
}

// Getdent64 records about count bytes of entries, measured as the kernel does.
func (o *openFile) Getdent64(count uint32, rewind bool, record func(lisafs.Dirent64)) error {
	pin := o.file.pin
	if rewind {
		if pin != nil {
			o.listPins(record)
		}
		if _, err := unix.Seek(o.fd, 0, 0); err != nil {
			return err
		}
	}
	buf := make([]byte, 16<<10)
	for left := int(count); left >= fsutil.UnixDirentMaxSize; {
		n, err := unix.Getdents(o.fd, buf[:min(left, len(buf))])
		// A folder that has been removed reads as empty.
		if n == 0 || errors.Is(err, unix.ENOENT) {
			break
		} else if err != nil {
			return err
		}
		left -= n
		fsutil.ParseDirents(buf[:n], func(ino uint64, offset int64, fileType uint8, name string, _ uint16) {
			if pin.child(name) == nil {
				record(lisafs.Dirent64{Ino: primitive.Uint64(ino), Off: primitive.Uint64(offset), Type: primitive.Uint8(fileType), Name: lisafs.SizedString(name)})
			}
		})
	}
	return nil
}
