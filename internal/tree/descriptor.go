package tree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// descriptor is an open file, without the system calls that an os.File adds. In a guest
// those would be half the cost of copying a small file.
type descriptor int

// Folder is an open folder, out of which no name leads.
type Folder struct {
	*os.Root
	self *os.File
	fd   int
}

// OpenFolder opens a folder, following links to it.
func OpenFolder(path string) (*Folder, error) {
	// With the slash, a named pipe is refused and not waited on.
	return asFolder(os.OpenRoot(path + "/"))
}

func (f *Folder) openFolder(name string) (*Folder, error) { return asFolder(f.OpenRoot(name)) }

func asFolder(root *os.Root, err error) (*Folder, error) {
	if err != nil {
		return nil, err
	}
	self, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &Folder{root, self, int(self.Fd())}, nil
}

// Close closes the folder.
func (f *Folder) Close() error { return errors.Join(f.self.Close(), f.Root.Close()) }

// open opens a name in the folder itself. It follows no link, and waits on no named pipe.
func (f *Folder) open(name string, flags int, mode fs.FileMode) (descriptor, error) {
	fd, err := retry(func() (int, error) {
		return unix.Openat(f.fd, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, uint32(mode.Perm()))
	})
	return descriptor(fd), err
}

func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return max(n, 0), err
		}
	}
}

func (d descriptor) Read(p []byte) (int, error) {
	n, err := retry(func() (int, error) { return unix.Read(int(d), p) })
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (d descriptor) Write(p []byte) (total int, err error) {
	for n := 0; total < len(p) && err == nil; total += n {
		n, err = retry(func() (int, error) { return unix.Write(int(d), p[total:]) })
	}
	return total, err
}

func (d descriptor) Close() error { return unix.Close(int(d)) }

func (d descriptor) chown(owner Owner) error { return unix.Fchown(int(d), owner.UID, owner.GID) }

var specialBits = map[fs.FileMode]uint32{fs.ModeSetuid: unix.S_ISUID, fs.ModeSetgid: unix.S_ISGID, fs.ModeSticky: unix.S_ISVTX}

// ModeOf reads a mode as chmod takes it.
func ModeOf(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for flag, bit := range specialBits {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

func (d descriptor) chmod(mode fs.FileMode) error {
	bits := uint32(mode.Perm())
	for flag, bit := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return unix.Fchmod(int(d), bits)
}

func (f *Folder) setModified(name string, at time.Time) error {
	t := unix.Timespec{Sec: at.Unix(), Nsec: int64(at.Nanosecond())}
	return unix.UtimesNanoAt(f.fd, name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
}
