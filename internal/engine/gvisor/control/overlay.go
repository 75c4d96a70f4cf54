package control

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// MountDisk returns a descriptor of a root disk that is attached nowhere. The
// caller must have a mount namespace of its own. Overlayfs keeps its marks in
// user attributes, for root too, so that every store holds the same format.
func MountDisk(lower []string, upper, work string) (int, error) {
	options := fmt.Sprintf("userxattr,index=off,lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(lower, ":"), upper, work)
	if err := unix.Mount("lull", work, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return -1, fmt.Errorf("mount the root disk with overlayfs: %w", err)
	}
	return DetachedTree(unix.AT_FDCWD, work, 0)
}
