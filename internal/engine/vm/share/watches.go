package share

import (
	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/vm/share/fuse"
)

// maxMissed bounds the events that wait for a frozen guest.
const maxMissed = 1 << 18

func (s *Server) addWatch(in fuse.WatchIn) {
	out, err := fuse.WatchOut{}, error(unix.ENOENT)
	if n := s.nodes[in.Node]; n != nil {
		var f found
		if f, err = s.findByName(n); err == nil {
			f.Close()
			err = unix.ENAMETOOLONG
			if path := n.path(); len(path) < unix.PathMax {
				out.Watch, err = s.watcher.Add(path, in.Mask)
			}
		}
	}
	out.Errno = uint32(errnoOf(err))
	s.announce()
	s.post(fuse.Watch, fuse.Bytes(&out))
}

// deliver passes events on to the guest's watchers.
func (s *Server) deliver(events []control.Event) {
	if len(events) == 0 {
		return
	}
	if s.frozen {
		if s.missed = append(s.missed, events...); len(s.missed) > maxMissed {
			s.missed = append(s.missed[:maxMissed], control.Event{Mask: unix.IN_Q_OVERFLOW})
		}
		return
	}
	// A watcher goes on to read what has changed.
	s.notice()
	var batch []byte
	for i, e := range events {
		batch = append(append(append(batch, fuse.Bytes(&fuse.Event{Watch: e.Watch, Mask: e.Mask, Cookie: e.Cookie})...), e.Name...), 0)
		// The halves of a rename stay together.
		if i == len(events)-1 || len(batch) > fuse.MaxData/2 && e.Mask&unix.IN_MOVED_FROM == 0 || len(batch) > fuse.MaxData {
			s.post(fuse.Events, batch)
			batch = nil
		}
	}
}
