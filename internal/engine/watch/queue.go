package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
)

// pump passes events on as they come. For a frozen guest it does so once, and then
// leaves them to the host's queue, which is bounded.
func (w *Watcher) pump(inotify int) {
	for {
		if _, err := unix.Ppoll([]unix.PollFd{{Fd: int32(inotify), Events: unix.POLLIN}}, nil, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		w.Turn.Lock()
		for w.frozen && w.settled {
			w.thawed.Wait()
		}
		if w.frozen {
			w.settle()
		} else {
			w.forward()
		}
		w.Turn.Unlock()
	}
}

// forward delivers all that the guest has yet to hear of. The caller holds Turn.
func (w *Watcher) forward() {
	w.mu.Lock()
	w.resume()
	events := w.read()
	if w.listed {
		if slices.ContainsFunc(events, isOverflow) {
			// The listings tell the whole story, but not of the watches that have ended.
			events = append(slices.DeleteFunc(events, func(e control.Event) bool { return e.Mask != unix.IN_IGNORED }), w.catchUp()...)
		}
		w.forgetListings()
	}
	events, w.pending = append(w.pending, events...), nil
	w.mu.Unlock()
	w.Deliver(events)
}

var overflow = control.Event{Mask: unix.IN_Q_OVERFLOW}

func isOverflow(e control.Event) bool { return e.Mask == overflow.Mask }

// maxRead ends a read that the host's writers keep from finishing. It is several
// times what a queue holds by default.
const maxRead = 1 << 16

// hostCookie keeps the host's cookies apart from those of the guest's own kernel.
const hostCookie = 1 << 31

// read empties the host's queue.
func (w *Watcher) read() (events []control.Event) {
	var buf [16 << 10]byte
	for count := 0; count < maxRead; {
		n, err := unix.Read(w.inotify, buf[:])
		if err != nil {
			break
		}
		for rest := buf[:n]; len(rest) > 0; count++ {
			field := func(i int) uint32 { return binary.NativeEndian.Uint32(rest[4*i:]) }
			x, mask, cookie, end := w.byWD[int32(field(0))], field(1), field(2), unix.SizeofInotifyEvent+field(3)
			name := bytes.Clone(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00"))
			rest = rest[end:]
			if mask&unix.IN_MOVE != 0 {
				cookie |= hostCookie
			}
			switch {
			case mask&unix.IN_Q_OVERFLOW != 0:
				events = append(events, overflow)
			// IN_IGNORED follows a deletion, and stands for both.
			case x == nil || mask&unix.IN_DELETE_SELF != 0 || w.Folder.Hides(x.Path, string(name)):
			case mask&unix.IN_IGNORED != 0:
				events = append(events, w.end(x))
			default:
				events = append(events, control.Event{Watch: x.ID, Mask: mask, Cookie: cookie, Name: name})
			}
		}
	}
	return events
}
