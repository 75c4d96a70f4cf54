package relay

import (
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
)

// maxBacklog bounds the events that wait to be replayed.
const maxBacklog = 1 << 18

// event is one of the host's, for a shadow or for a name in it.
type event struct {
	fuse.Event
	shadow *shadow
	name   string
}

func (e event) is(mask uint32) bool { return e.Mask&mask != 0 }
func (e event) path() string        { return path.Join(e.shadow.name(), e.name) }

// parse leaves out the events of watches that have ended.
func (ss *shadows) parse(body []byte) (events []event) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for r := (&fuse.Request{Rest: body}); len(r.Rest) > 0 && !r.Short; {
		e := event{Event: fuse.Take[fuse.Event](r), name: r.Text()}
		if e.shadow = ss.byWatch[e.Watch]; e.shadow != nil || e.is(unix.IN_Q_OVERFLOW) {
			events = append(events, e)
		}
		if e.is(unix.IN_IGNORED) {
			delete(ss.byWatch, e.Watch)
		}
	}
	return events
}

func (ss *shadows) queue(events []event) {
	if backlog := ss.backlog.Load(); backlog > maxBacklog {
		events = slices.DeleteFunc(events, func(e event) bool { return !e.is(unix.IN_IGNORED) })
		if !ss.overflowing.Swap(true) {
			events = append(events, event{Mask: unix.IN_Q_OVERFLOW})
		}
	}
	if len(events) == 0 {
		return
	}
	ss.backlog.Add(int64(len(events)))
	ss.replays.add(func() {
		defer ss.backlog.Add(-int64(len(events)))
		defer prune(ss.mount)
		for i := 0; i < len(events); i++ {
			if next := events[min(i+1, len(events)-1)]; events[i].is(unix.IN_MOVED_FROM) && next.is(unix.IN_MOVED_TO) && next.Cookie == events[i].Cookie {
				ss.replay(events[i], next.path())
				i++
			} else {
				ss.replay(events[i], elsewhere)
			}
		}
	})
}

// elsewhere is a name at the top, which nothing watches.
const elsewhere = "elsewhere"

// replay makes the call that raises e. other is the far end of a rename. A call fails only if the
// watch has ended.
func (ss *shadows) replay(e event, other string) {
	if e.is(unix.IN_Q_OVERFLOW) {
		ss.replayOverflow()
		return
	}
	top, at, isDir := ss.mount, e.path(), e.is(unix.IN_ISDIR)
	ss.mu.Lock()
	switch ss.present = (entry{}); {
	case e.is(unix.IN_MOVED_TO):
		ss.present = entry{fuse.RootID, elsewhere, isDir}
	case e.is(unix.IN_IGNORED):
		e.shadow.deleted = true
	case !e.is(unix.IN_CREATE):
		ss.present = entry{e.shadow.node, e.name, isDir}
	}
	ss.mu.Unlock()
	open := func(flags int) {
		if fd, err := unix.Openat(top, at, flags|unix.O_CLOEXEC, 0); err == nil {
			_ = unix.Close(fd)
		}
	}
	// Setting only one time counts as a read or a write.
	setTimes := func(accessed, modified int64) {
		_ = unix.UtimesNanoAt(top, at, []unix.Timespec{{Nsec: accessed}, {Nsec: modified}}, 0)
	}
	switch {
	case e.is(unix.IN_CREATE) && isDir:
		_ = unix.Mkdirat(top, at, 0)
	case e.is(unix.IN_CREATE):
		_ = unix.Mknodat(top, at, unix.S_IFREG, 0)
	case e.is(unix.IN_DELETE) && isDir:
		_ = unix.Unlinkat(top, at, unix.AT_REMOVEDIR)
	case e.is(unix.IN_DELETE):
		_ = unix.Unlinkat(top, at, 0)
	case e.is(unix.IN_MOVED_FROM | unix.IN_MOVE_SELF):
		_ = unix.Renameat(top, at, top, other)
	case e.is(unix.IN_MOVED_TO):
		_ = unix.Renameat(top, other, top, at)
	case e.is(unix.IN_MODIFY):
		setTimes(unix.UTIME_OMIT, 0)
	case e.is(unix.IN_ACCESS):
		setTimes(0, unix.UTIME_OMIT)
	case e.is(unix.IN_ATTRIB):
		setTimes(0, 0)
	case e.is(unix.IN_CLOSE_WRITE):
		open(unix.O_WRONLY)
	case e.is(unix.IN_CLOSE_NOWRITE):
		open(unix.O_RDONLY)
	case e.is(unix.IN_IGNORED):
		// The kernel finds that it has no links left.
		open(unix.O_PATH)
		prune(top)
	}
}

// replayOverflow reports a change to each watched file itself. No call raises the event proper.
func (ss *shadows) replayOverflow() {
	ss.overflowing.Store(false)
	ss.mu.Lock()
	all := slices.Collect(maps.Values(ss.byWatch))
	ss.mu.Unlock()
	for _, s := range all {
		ss.replay(event{Mask: unix.IN_ATTRIB, shadow: s}, "")
		ss.replay(event{Mask: unix.IN_MODIFY, shadow: s}, "")
	}
}
