// Package mountpoints readies a root disk for a boot.
package mountpoints

import (
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Make sees that a boot finds the folders it needs. Whatever a guest
// put in the place of one is moved aside, not lost. What fails here, as on a full
// disk, the guest's kernel either works around or reports.
func Make(root int) {
	for _, name := range []string{"dev", "proc", "sys", "workspace"} {
		var st unix.Stat_t
		if unix.Fstatat(root, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
			if st.Mode&unix.S_IFMT == unix.S_IFDIR {
				continue
			}
			_ = unix.Renameat(root, name, root, name+".moved-"+strconv.FormatInt(time.Now().Unix(), 10))
		}
		_ = unix.Mkdirat(root, name, 0o755)
	}
}
