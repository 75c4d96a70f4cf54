package folder

import (
	"cmp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"lull/internal/gitguard"
)

// File is a file of any type in a Folder.
type File struct {
	Folder *Folder
	// FD is an O_PATH descriptor.
	FD int
	// Type is the S_IFMT part of its mode.
	Type uint32
	Pin  *Pin
	// Top marks the Folder itself.
	Top bool
}

// Close closes FD.
func (f File) Close() { _ = unix.Close(f.FD) }

// Stat describes f.
func (f File) Stat() (unix.Statx_t, error) { return f.Folder.StatPinned(f.Current(), f.Pin) }

// Chmod sets what is safe of mode.
func (f File) Chmod(mode uint32) error {
	if f.Type == unix.S_IFLNK || f.Type == unix.S_IFCHR || f.Type == unix.S_IFBLK {
		return unix.EOPNOTSUPP
	}
	_, err := f.guardChange(gitguard.Chmod, func() error {
		return unix.Fchmodat(f.Folder.ProcSelfFD, strconv.Itoa(f.Current()), SafeMode(mode, f.Type == unix.S_IFDIR), 0)
	})
	return err
}

// Truncate sets f's size.
func (f File) Truncate(size uint64) error {
	access := gitguard.Resize
	if size == 0 {
		access = gitguard.Empty
	}
	_, err := f.guardChange(access, func() error {
		fd, err := f.reopen(unix.O_WRONLY)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(fd) }()
		return unix.Ftruncate(fd, int64(size))
	})
	return err
}

// SetTimes takes the times of access and of modification, as utimensat does.
func (f File) SetTimes(times [2]unix.Timespec) error {
	return unix.UtimesNanoAt(f.Folder.ProcSelfFD, strconv.Itoa(f.Current()), times[:], 0)
}

// Handle is an open descriptor.
type Handle struct {
	FD int
	// Writer, unless nil, means that all writing must go through WriteGuarded.
	Writer *gitguard.Writer
}

// Close closes FD.
func (h Handle) Close() {
	if h.Writer != nil {
		h.Writer.Close()
	}
	_ = unix.Close(h.FD)
}

// Allocate is fallocate.
func (h Handle) Allocate(mode uint32, offset, length uint64) error {
	if h.Writer != nil {
		return unix.EOPNOTSUPP
	}
	return unix.Fallocate(h.FD, mode, int64(offset), int64(length))
}

// Open opens a regular file or a folder. flags has an access mode, and may have O_TRUNC.
// resumed says that the guest had it open before a wake.
func (f File) Open(flags uint32, resumed bool) (h Handle, err error) {
	reopen := func() (err error) {
		h.FD, err = f.reopen(flags)
		return err
	}
	access := gitguard.Write
	switch {
	case flags == unix.O_RDONLY:
		err = reopen()
		return h, err
	case flags&unix.O_TRUNC != 0:
		access = gitguard.Empty
	case resumed:
		access = gitguard.Resume
	}
	h.Writer, err = f.guardChange(access, reopen)
	return h, err
}

func (f File) reopen(flags uint32) (int, error) {
	if f.Type != unix.S_IFREG && f.Type != unix.S_IFDIR {
		return -1, unix.EPERM
	}
	fd, err := f.Folder.Reopen(f.Current(), int(flags))
	if err != nil || flags == unix.O_RDONLY {
		return fd, err
	}
	// The kernel drops privileges from a file on a write, but not through a mapping.
	var st unix.Stat_t
	if err = unix.Fstat(fd, &st); err == nil && st.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 {
		err = unix.Fchmod(fd, SafeMode(st.Mode, false))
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

// maxNames of the longest kind fit in a path.
const maxNames = 15

// Find returns what names lead to from the top, without its Type. p is its pin. A link on the way
// gives ELOOP.
func (f *Folder) Find(names []string, p *Pin) (file File, err error) {
	file = File{Folder: f, FD: f.Root, Pin: p, Top: len(names) == 0}
	if p.Floats() {
		file.FD, _, err = f.openByPath(p.path)
		return file, err
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	for first := true; err == nil && (first || len(names) > 0); first = false {
		dir, n := file.FD, min(len(names), maxNames)
		file.FD, err = unix.Openat2(dir, cmp.Or(strings.Join(names[:n], "/"), "."), &how)
		if names = names[n:]; !first {
			_ = unix.Close(dir)
		}
	}
	return file, err
}

// HasLeft reports whether the host has moved f out of the folder.
func (f File) HasLeft() bool {
	_, _, err := f.hostPath()
	return err != nil
}
