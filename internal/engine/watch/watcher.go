// Package watch takes a host inotify watch for each file that a guest watches in
// its shared folder, and passes the events on. Both sides' edits reach the host's
// kernel, so it is the one source of events, and none is reported twice.
//
// Nothing watches for a guest that is saved. So a save lists what is watched, and a
// wake turns the differences into events.
package watch

import (
	"errors"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
)

// maxWatches bounds a guest's share of what the host allows one user.
const maxWatches = 1 << 16

// Folder is the shared folder as the guest sees it.
type Folder interface {
	// OpenPath returns an O_PATH descriptor of the host's file at a path.
	OpenPath(path string) (int, error)
	// Hides reports whether the guest does not see the host's name in dir.
	Hides(dir, name string) bool
}

// Options connects a Watcher.
type Options struct {
	Folder Folder
	// ProcSelfFD is a descriptor of /proc/self/fd. It becomes the working folder,
	// since inotify takes only paths.
	ProcSelfFD int
	// Turn is held for each call of Deliver. The caller holds it for Freeze, Thaw and Save.
	Turn sync.Locker
	// Deliver returns once the guest's kernel has the events. It may call Remove.
	Deliver func([]control.Event)
}

// Watcher watches for one guest. Until it has a watch it holds nothing.
type Watcher struct {
	Options
	limit int

	// These are under Turn.
	frozen bool
	// settled means that each watch has been listed since the guest froze, and that
	// all earlier events are delivered. Later ones wait in the host's queue.
	settled bool
	thawed  *sync.Cond

	// mu comes after Turn, and is never held for Deliver.
	mu      sync.Mutex
	inotify int // -1 until needed
	byID    map[uint64]*watch
	byWD    map[int32]*watch
	lastID  uint64
	listed  bool            // whether the watches have listings
	saved   []byte          // from Restore, until resume has read it
	pending []control.Event // from resume
}

// watch is one watched file. It holds no descriptor, which would delay the host's
// report of a deletion.
type watch struct {
	ID   uint64
	Mask uint32
	File identity
	// Path is where the file was last seen.
	Path string
	// Seen is the file as of the last event that the guest has, while it is frozen.
	Seen *listing

	wd int32
}

// New returns a watcher for a guest that is frozen.
func New(opts Options) *Watcher {
	return &Watcher{Options: opts, limit: maxWatches, frozen: true, thawed: sync.NewCond(opts.Turn), inotify: -1, byID: map[uint64]*watch{}, byWD: map[int32]*watch{}}
}

// Add watches the file at path for the events of mask, beside any asked for earlier.
// It returns the id that the file's events will have, or ENOSPC if the host can watch
// no more.
func (w *Watcher) Add(path string, mask uint32) (uint64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.resume()
	fd, err := w.Folder.OpenPath(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(fd) }()
	self, err := statusAt(fd, "")
	if err != nil {
		return 0, err
	}
	wd, err := w.addToHost(fd, mask)
	if err != nil {
		return 0, err
	}
	x := w.byWD[wd]
	if x == nil {
		w.lastID++
		x = &watch{ID: w.lastID, File: self.File, wd: wd}
		w.byID[x.ID], w.byWD[wd] = x, x
	}
	x.Path, x.Mask = path, x.Mask|mask
	if len(w.byID) > w.limit {
		w.drop(x)
		return 0, unix.ENOSPC
	}
	return x.ID, nil
}

func (w *Watcher) addToHost(fd int, mask uint32) (int32, error) {
	if w.inotify < 0 {
		if err := unix.Fchdir(w.ProcSelfFD); err != nil {
			return 0, err
		}
		inotify, err := unix.InotifyInit1(InitFlags)
		if errors.Is(err, unix.EMFILE) {
			return 0, unix.ENOSPC
		} else if err != nil {
			return 0, err
		}
		w.inotify = inotify
		go w.pump(inotify)
	}
	wd, err := unix.InotifyAddWatch(w.inotify, strconv.Itoa(fd), mask&unix.IN_ALL_EVENTS|unix.IN_DELETE_SELF|unix.IN_MASK_ADD|unix.IN_EXCL_UNLINK)
	return int32(wd), err
}

// InitFlags are those with which a Watcher calls inotify_init1.
const InitFlags = unix.IN_NONBLOCK | unix.IN_CLOEXEC

// Remove ends a watch, if it has not ended.
func (w *Watcher) Remove(id uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.resume()
	if x := w.byID[id]; x != nil {
		w.drop(x)
	}
}

func (w *Watcher) drop(x *watch) {
	delete(w.byID, x.ID)
	if w.byWD[x.wd] == x {
		delete(w.byWD, x.wd)
		_, _ = unix.InotifyRmWatch(w.inotify, uint32(x.wd))
	}
}

// end drops x, and returns the event that tells the guest.
func (w *Watcher) end(x *watch) control.Event {
	w.drop(x)
	return control.Event{Watch: x.ID, Mask: unix.IN_IGNORED}
}
