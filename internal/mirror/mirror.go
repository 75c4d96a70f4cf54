// Package mirror copies a tree that may be changing, so that only the last of the work needs
// it to be still.
//
// It resolves one name at a time and follows no link, since a guest may be writing the tree.
// Data is shared by reflinks where the file system has them.
package mirror

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"lull/internal/durable"
)

const (
	// A tree with no more than this to copy is left for Finish.
	littleBytes, littleEntries = 4 << 20, 100
	// maxRounds ends the chase of a tree that keeps changing.
	maxRounds = 3
	// MaxDepth bounds how deep folders may nest.
	MaxDepth = 2048
)

// Mirror is a copy in the making. Its calls must not overlap.
type Mirror struct {
	// From and To are folders. To must be missing, and nothing else may write there.
	From, To string
	// Skip names an entry of From that is left out.
	Skip string
	// Plain is for a user's folder. It leaves out extended attributes, setuid bits, pipes and the like, and
	// the owners that this process may not give.
	Plain bool

	top       entry
	noReflink atomic.Bool
	links     links
}

// entry is what was copied under one name.
type entry struct {
	version version
	// settled means that any change since the copy shows in the version.
	settled  bool
	children map[string]*entry // nil unless it is a folder
}

// version differs after any change that comes later than the clock's tick.
type version struct {
	inode, device uint64
	changed, size int64
}

func versionOf(st *unix.Stat_t) version {
	return version{inode: st.Ino, device: st.Dev, changed: st.Ctim.Nano(), size: st.Size}
}

// Approach copies what it can while the tree is in use.
func (m *Mirror) Approach(ctx context.Context) error {
	var fs unix.Statfs_t
	// A change through a mapping leaves no trace on tmpfs.
	if _ = unix.Statfs(m.From, &fs); fs.Type == unix.TMPFS_MAGIC {
		return nil
	}
	for range maxRounds {
		if err := m.run(&pass{ctx: ctx, dry: true}); !errors.Is(err, errMuch) {
			return err
		}
		// A mapped page changes its file's time only when it goes from clean to dirty. So
		// a file is settled if it last changed before a sync, which cleans every page.
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now); err != nil {
			return err
		}
		if err := durable.SyncAll(m.From); err != nil {
			return err
		}
		// Some file systems keep whole seconds.
		if fs.Type != unix.EXT4_SUPER_MAGIC && fs.Type != unix.XFS_SUPER_MAGIC && fs.Type != unix.BTRFS_SUPER_MAGIC {
			now.Sec -= 2
		}
		if err := m.run(&pass{ctx: ctx, settledBefore: now.Nano()}); err != nil {
			return err
		}
	}
	return nil
}

// Finish makes To the same as From, which must be still meanwhile. If From is missing, so is To.
func (m *Mirror) Finish(ctx context.Context) error {
	return errors.Join(m.run(&pass{ctx: ctx}), m.links.close())
}

// Discard removes the copy.
func (m *Mirror) Discard() error {
	return errors.Join(m.links.close(), removeTree(unix.AT_FDCWD, m.To))
}

var errMuch = errors.New("there is much to copy")

// pass is one walk of the tree.
type pass struct {
	*Mirror
	ctx context.Context
	// dry only counts what is due, and ends with errMuch if that is more than a little.
	dry            bool
	bytes, entries atomic.Int64
	settledBefore  int64
	helpers        chan struct{}

	fail context.CancelCauseFunc
}

func (m *Mirror) run(p *pass) error {
	p.Mirror, p.helpers = m, make(chan struct{}, runtime.GOMAXPROCS(0))
	p.ctx, p.fail = context.WithCancelCause(p.ctx)
	defer p.fail(nil)
	m.links.dir = m.To + ".links"
	var st unix.Stat_t
	if err := unix.Lstat(m.From, &st); err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR {
		p.folder(place{from: unix.AT_FDCWD, to: unix.AT_FDCWD, name: m.From, toName: m.To, path: m.From}, &m.top)
	} else if err != nil && !errors.Is(err, unix.ENOENT) {
		return &os.PathError{Op: "copy", Path: m.From, Err: err}
	} else if m.top = (entry{}); !p.dry {
		return removeTree(unix.AT_FDCWD, m.To)
	}
	return context.Cause(p.ctx)
}
