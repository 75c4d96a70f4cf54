package mirror

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// links keeps one more name for the copy of each file that has several, in a folder beside
// the mirror, since any of the others may go.
type links struct {
	dir string

	mu     sync.Mutex
	copies map[[2]uint64]linked // by device and inode
}

type linked struct {
	entry
	pass *pass
}

func (p *pass) linkOrCopy(at place, st *unix.Stat_t) (entry, error) {
	// Overlayfs links its whiteouts only to save inodes.
	if st.Nlink < 2 || st.Mode&unix.S_IFMT == unix.S_IFCHR {
		return p.copy(at, st)
	}
	l := &p.links
	l.mu.Lock()
	defer l.mu.Unlock()
	key := [2]uint64{st.Dev, st.Ino}
	spare := fmt.Sprint(l.dir, "/", st.Dev, "-", st.Ino)
	if known := l.copies[key]; known.version == versionOf(st) && (known.settled || known.pass == p) {
		err := unix.Linkat(unix.AT_FDCWD, spare, at.to, at.name, 0)
		if errors.Is(err, unix.EMLINK) {
			// The spare name took the last link.
			delete(l.copies, key)
			err = unix.Renameat(unix.AT_FDCWD, spare, at.to, at.name)
		}
		return known.entry, err
	}
	e, err := p.copy(at, st)
	if err == nil && l.copies == nil {
		l.copies, err = map[[2]uint64]linked{}, os.Mkdir(l.dir, 0o700)
	}
	if err != nil {
		return e, err
	}
	l.copies[key] = linked{e, p}
	_ = os.Remove(spare)
	return e, unix.Linkat(at.to, at.name, unix.AT_FDCWD, spare, 0)
}

func (l *links) close() error {
	if l.copies == nil {
		return nil
	}
	l.copies = nil
	return removeTree(unix.AT_FDCWD, l.dir)
}
