package folder

import (
	"strings"

	"golang.org/x/sys/unix"
)

// OpenPath implements watch.Folder.
func (f *Folder) OpenPath(path string) (int, error) {
	fd, p, err := f.openByPath(path)
	if err == nil && p.Floats() {
		if stat, err := Stat(fd, ""); err != nil || stat.Nlink == 0 {
			_ = unix.Close(fd)
			return -1, unix.ENOENT
		}
	}
	return fd, err
}

// Hides implements watch.Folder.
func (f *Folder) Hides(dir, name string) bool {
	p := f.Pins
	for above := range strings.SplitSeq(dir, "/") {
		if above != "" {
			p = p.Child(above)
		}
	}
	return p.Child(name).isLocal()
}
