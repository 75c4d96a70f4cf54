package disktool

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// create puts an entry in the place of whatever has its name. Two folders merge.
func (u *unpacker) create(name string, header *tar.Header, contents io.Reader) error {
	target := path.Clean("/" + header.Linkname)
	if header.Typeflag == tar.TypeLink && target == name {
		// tar writes this for a file that it was given twice.
		return nil
	}
	old, err := os.Lstat(name)
	merges := err == nil && old.IsDir() && header.Typeflag == tar.TypeDir
	if err == nil && !merges {
		if err := os.RemoveAll(name); err != nil {
			return err
		}
	}
	switch header.Typeflag {
	case tar.TypeDir:
		if u.folders[name] = header.ModTime; !merges {
			err = os.Mkdir(name, 0o700)
		}
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		err = u.writeFile(name, header, contents)
	case tar.TypeSymlink:
		err = os.NewSyscallError("symlink", unix.Symlink(header.Linkname, name))
	case tar.TypeFifo:
		err = os.NewSyscallError("mkfifo", unix.Mkfifo(name, 0o600))
	case tar.TypeLink:
		return u.link(target, name)
	case tar.TypeChar, tar.TypeBlock:
		// A guest has its own /dev, and overlayfs would take one of these for a whiteout.
		return nil
	default:
		return fmt.Errorf("an entry of type %q is no kind of file", header.Typeflag)
	}
	if err != nil {
		return err
	}
	return setAttributes(name, header)
}

func (u *unpacker) writeFile(name string, header *tar.Header, contents io.Reader) error {
	fd, err := unix.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return os.NewSyscallError("open", err)
	}
	f := os.NewFile(uintptr(fd), name)
	var to io.Writer = struct{ io.Writer }{f}
	if isSparse(header) {
		to, err = &holeWriter{file: f}, f.Truncate(header.Size)
	}
	if err == nil {
		_, err = io.CopyBuffer(to, contents, u.buffer)
	}
	return errors.Join(err, f.Close())
}

// link leaves the file's attributes alone: a new owner would cost it its capabilities.
func (u *unpacker) link(target, name string) error {
	// Overlayfs copies a file of a lower layer into this one first.
	if info, err := os.Lstat(target); err == nil && !u.own[target] {
		if err := u.spend(target, info.Size()); err != nil {
			return err
		}
	}
	if err := unix.Link(target, name); err != nil {
		return fmt.Errorf("link to %.200q: %w", target, err)
	}
	return nil
}

// setAttributes starts with the owner, since a change of that clears setuid bits and capabilities.
func setAttributes(name string, header *tar.Header) error {
	err := error(syscall.EINVAL)
	if min(header.Uid, header.Gid) >= 0 && max(header.Uid, header.Gid) < math.MaxUint32 {
		err = os.Lchown(name, header.Uid, header.Gid)
	}
	if errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("its owner, %d:%d, is beyond the ids that a sandbox has here (without root, those in /etc/subuid and /etc/subgid)", header.Uid, header.Gid)
	} else if err != nil {
		return err
	}
	if header.Typeflag != tar.TypeSymlink {
		if err := unix.Chmod(name, uint32(header.Mode&0o7777)); err != nil {
			return os.NewSyscallError("chmod", err)
		}
	}
	for key, value := range header.PAXRecords {
		attribute, isAttribute := strings.CutPrefix(key, "SCHILY.xattr.")
		if isAttribute && isKept(attribute) && header.Typeflag != tar.TypeSymlink && header.Typeflag != tar.TypeFifo {
			if err := unix.Lsetxattr(name, attribute, []byte(value), 0); errors.Is(err, unix.ENOSPC) {
				// That is how ext4 says so, however much room it has.
				return fmt.Errorf("%.60q is too large for the store's file system", attribute)
			} else if err != nil {
				return fmt.Errorf("set %.60q: %w", attribute, err)
			}
		}
	}
	return setTime(name, header.ModTime)
}

// isKept leaves out the attributes that would instruct the host: overlayfs's, SELinux's and the like.
func isKept(attribute string) bool {
	return attribute == "security.capability" || strings.HasPrefix(attribute, "user.") && !strings.HasPrefix(attribute, "user.overlay.")
}

func setTime(name string, modified time.Time) error {
	at := unix.Timespec{Sec: modified.Unix(), Nsec: int64(modified.Nanosecond())}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
}
