package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// copy makes one entry that is not a folder. It leaves nothing if it fails.
func (p *pass) copy(at place, st *unix.Stat_t) (e entry, err error) {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		err = p.copyFile(at, st)
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		var n int
		if n, err = unix.Readlinkat(at.from, at.name, target); err != nil {
			return e, reading(err)
		}
		err = unix.Symlinkat(string(target[:n]), at.to, at.name)
	default:
		if err = unix.Mknodat(at.to, at.name, st.Mode, int(st.Rdev)); err == nil {
			err = unix.Fchmodat(at.to, at.name, st.Mode&0o7777, 0)
		}
	}
	if err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errors.Join(p.owning(unix.Fchownat(at.to, at.name, int(st.Uid), int(st.Gid), unix.AT_SYMLINK_NOFOLLOW)),
			unix.UtimesNanoAt(at.to, at.name, []unix.Timespec{st.Atim, st.Mtim}, unix.AT_SYMLINK_NOFOLLOW))
	}
	if err != nil {
		_ = unix.Unlinkat(at.to, at.name, 0)
	}
	return entry{version: versionOf(st), settled: st.Ctim.Nano() < p.settledBefore}, err
}

func (p *pass) owning(err error) error {
	if p.Plain && errors.Is(err, unix.EPERM) {
		return nil
	}
	return err
}

func (p *pass) copyFile(at place, st *unix.Stat_t) error {
	from, err := unix.Openat(at.from, at.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return reading(err)
	}
	defer closeFD(from)
	listed := st.Ino
	if err := unix.Fstat(from, st); err != nil || st.Ino != listed || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return errChanged
	}
	to, err := unix.Openat(at.to, at.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer closeFD(to)
	if st.Size > 0 && (p.noReflink.Load() || unix.IoctlFileClone(to, from) != nil) {
		p.noReflink.Store(true)
		if err := copyData(p.ctx, from, to, st.Size); err != nil {
			return err
		}
	}
	return p.describe(from, to, st)
}

// copyData keeps holes. Its first seek also waits for any write that began before the file's stat.
func copyData(ctx context.Context, from, to int, size int64) error {
	// A step is short enough for a cancellation to be prompt.
	const step = 8 << 20
	var offset int64
	for offset < size && ctx.Err() == nil {
		start, err := unix.Seek(from, offset, unix.SEEK_DATA)
		var end int64
		if err == nil {
			end, err = unix.Seek(from, start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			return unix.Ftruncate(to, size)
		} else if err != nil {
			return err
		}
		n, err := copyRange(from, to, start, int(min(end, size, start+step)-start))
		if err != nil {
			return err
		} else if n == 0 {
			return errChanged
		}
		offset = start + int64(n)
	}
	return nil
}

// copyRange works across file systems, which copy_file_range does not.
func copyRange(from, to int, offset int64, length int) (int, error) {
	if _, err := unix.Seek(to, offset, io.SeekStart); err != nil {
		return 0, err
	}
	return unix.Sendfile(to, from, &offset, length)
}

// describe gives a copy its original's owner, mode, attributes and times. In that order, none undoes another.
func (p *pass) describe(from, to int, st *unix.Stat_t) error {
	mode := st.Mode & 0o7777
	if p.Plain && st.Mode&unix.S_IFMT == unix.S_IFREG {
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	if err := errors.Join(p.owning(unix.Fchown(to, int(st.Uid), int(st.Gid))), unix.Fchmod(to, mode)); err != nil {
		return err
	}
	if !p.Plain {
		if err := copyAttributes(from, to, st.Mode&unix.S_IFMT == unix.S_IFDIR); err != nil {
			return err
		}
	}
	times := [2]unix.Timespec{st.Atim, st.Mtim}
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(to), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return os.NewSyscallError("futimens", errno)
	}
	return nil
}

// copyAttributes also drops those that an earlier copy had, if again.
func copyAttributes(from, to int, again bool) error {
	names, err := attributes(from)
	if again && err == nil {
		var old []string
		old, err = attributes(to)
		for _, name := range old {
			if !slices.Contains(names, name) {
				err = errors.Join(err, unix.Fremovexattr(to, name))
			}
		}
	}
	for _, name := range names {
		value, getErr := sized(func(buf []byte) (int, error) { return unix.Fgetxattr(from, name, buf) })
		if getErr == nil {
			err = errors.Join(err, unix.Fsetxattr(to, name, value, 0))
		} else if !errors.Is(getErr, unix.ENODATA) {
			err = errors.Join(err, getErr)
		}
	}
	return err
}

// attributes leaves out the labels that are the host's own to give.
func attributes(fd int) (names []string, err error) {
	text, err := sized(func(buf []byte) (int, error) { return unix.Flistxattr(fd, buf) })
	for name := range bytes.SplitSeq(text, []byte{0}) {
		if name := string(name); strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.posix_acl") || name == "security.capability" {
			names = append(names, name)
		}
	}
	return names, err
}

// sized reads a value of up to 64 KiB, which is nearly always far smaller.
func sized(read func([]byte) (int, error)) ([]byte, error) {
	buf := make([]byte, 256)
	n, err := read(buf)
	if errors.Is(err, unix.ERANGE) {
		buf = make([]byte, 64<<10)
		n, err = read(buf)
	}
	if err != nil {
		return nil, err
	}
	return buf[:n], nil
}
