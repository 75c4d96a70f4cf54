package guest

import "golang.org/x/sys/unix"

// makeUsualFolders gives an image that is little more than a program the folders that
// programs take for granted.
func makeUsualFolders() {
	for dir, mode := range map[string]uint32{"/tmp": 0o1777, "/root": 0o700} {
		if unix.Mkdir(dir, mode) == nil {
			_ = unix.Chmod(dir, mode)
		}
	}
}
