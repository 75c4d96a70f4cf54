package control

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxMountOptions is the smallest page. The kernel cuts longer options short, and says nothing.
const maxMountOptions = 4095

// MountDisk returns a descriptor of a root disk that is attached nowhere. The
// caller must have a mount namespace of its own. Overlayfs keeps its marks in
// user attributes, for root too, so that every store holds the same format.
func MountDisk(lower []string, upper, work string) (int, error) {
	// By descriptor, so that how many layers fit does not depend on their names.
	short := make([]string, len(lower))
	for i, path := range lower {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1, &os.PathError{Op: "open the image's layer", Path: path, Err: err}
		}
		defer func() { _ = unix.Close(fd) }()
		short[i] = "/proc/self/fd/" + strconv.Itoa(fd)
	}
	options := fmt.Sprintf("userxattr,index=off,lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(short, ":"), upper, work)
	if len(options) > maxMountOptions {
		return -1, fmt.Errorf("the root disk has %d layers, which is more than overlayfs can be given", len(lower))
	}
	if err := unix.Mount("lull", work, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return -1, fmt.Errorf("mount the root disk with overlayfs: %w", err)
	}
	// Overlayfs succeeds, read-only, if it cannot make its scratch folder.
	var mounted unix.Statfs_t
	if unix.Statfs(work, &mounted) == nil && mounted.Flags&unix.ST_RDONLY != 0 {
		// Doing as it did tells why. If that works now, room has been made since.
		_ = unix.Unmount(work, unix.MNT_DETACH)
		defer func() { _ = unix.Rmdir(work + "/probe") }()
		return -1, fmt.Errorf("the root disk could be mounted only for reading: %w", cmp.Or(unix.Mkdir(work+"/probe", 0), error(unix.ENOSPC)))
	}
	return DetachedTree(unix.AT_FDCWD, work, 0)
}
