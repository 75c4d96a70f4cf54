package share

import (
	"strings"

	"golang.org/x/sys/unix"
)

// OpenPath implements watch.Folder.
func (s *Server) OpenPath(path string) (int, error) {
	fd, p, err := s.openByPath(path)
	if err == nil && p.floats() {
		if stat, err := s.statOf(fd); err != nil || stat.Nlink == 0 {
			_ = unix.Close(fd)
			return -1, unix.ENOENT
		}
	}
	return fd, err
}

// Hides implements watch.Folder.
func (s *Server) Hides(dir, name string) bool {
	p := s.pins
	for above := range strings.SplitSeq(dir, "/") {
		if above != "" {
			p = p.child(above)
		}
	}
	return p.child(name).isLocal()
}
