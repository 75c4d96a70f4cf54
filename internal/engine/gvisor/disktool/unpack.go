package disktool

import (
	"errors"
	"io"

	"github.com/moby/go-archive"
	"golang.org/x/sys/unix"
)

// unpack works inside a chroot, so that no name or link in the tar leads out.
func unpack(paths []string, tar io.Reader) error {
	// Before Linux 6.6, modes are set through /proc, which the chroot hides.
	options, done, err := archive.WithProcSelfFD(&archive.TarOptions{InUserNS: true})
	if err != nil {
		return err
	}
	defer done()
	if err := errors.Join(unix.Chroot(paths[0]), unix.Chdir("/")); err != nil {
		return err
	}
	unix.Umask(0)
	if err := archive.UntarUncompressed(tar, "/", options); err != nil {
		return err
	}
	// Padding follows the last entry, and its writer must not be cut off.
	_, err = io.Copy(io.Discard, tar)
	return err
}
