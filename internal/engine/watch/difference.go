package watch

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
)

// entry is a name in a watched folder or, with no name, the watched file itself.
type entry struct {
	watch uint64
	name  string
	status
}

// events returns one for each mask.
func (e entry) events(masks ...uint32) (events []control.Event) {
	for _, mask := range masks {
		if e.is(unix.S_IFDIR) && mask != unix.IN_MOVE_SELF {
			mask |= unix.IN_ISDIR
		}
		events = append(events, control.Event{Watch: e.watch, Mask: mask, Name: []byte(e.name)})
	}
	return events
}

// changesSince returns the events of a file that has kept its identity.
func (e entry) changesSince(old status, moved bool) []control.Event {
	var masks []uint32
	written := !e.is(unix.S_IFDIR) && (e.Size != old.Size || e.Modified != old.Modified)
	if written {
		masks = append(masks, unix.IN_MODIFY, unix.IN_CLOSE_WRITE)
	}
	// A write, a rename and a folder's new entry all set the time of change.
	if e.Mode != old.Mode || e.Changed != old.Changed && !written && !moved && !e.is(unix.S_IFDIR) {
		masks = append(masks, unix.IN_ATTRIB)
	}
	return e.events(masks...)
}

// difference gathers how the watched folders' entries have changed.
type difference struct {
	gone, come []entry
	changes    []control.Event
	// unknown is set if there are changes that cannot be named.
	unknown bool
}

func (d *difference) compare(id uint64, old, now *listing) {
	if old.Partial || now.Partial {
		d.unknown = true
		return
	}
	for name, was := range old.Entries {
		if is, ok := now.Entries[name]; ok && is.File == was.File {
			d.changes = append(d.changes, entry{id, name, is}.changesSince(was, false)...)
		} else {
			d.gone = append(d.gone, entry{id, name, was})
		}
	}
	for name, is := range now.Entries {
		if was, ok := old.Entries[name]; !ok || is.File != was.File {
			d.come = append(d.come, entry{id, name, is})
		}
	}
}

// events pairs what went with what came into renames, and returns the files that moved.
func (d *difference) events() (events []control.Event, moved map[identity]bool) {
	inOrder := func(a, b entry) int { return cmp.Or(cmp.Compare(a.watch, b.watch), cmp.Compare(a.name, b.name)) }
	slices.SortFunc(d.gone, inOrder)
	slices.SortFunc(d.come, inOrder)
	arrivals := map[identity]entry{}
	for _, e := range d.come {
		arrivals[e.File] = e
	}
	var renames []control.Event
	moved, cookie := map[identity]bool{}, rand.Uint32()
	for _, from := range d.gone {
		to, ok := arrivals[from.File]
		// Where files have no time of birth, an inode's number may have been used again.
		if !ok || moved[from.File] || from.File.Born == 0 && from.Modified != to.Modified {
			events = append(events, from.events(unix.IN_DELETE)...)
			continue
		}
		pair := append(from.events(unix.IN_MOVED_FROM), to.events(unix.IN_MOVED_TO)...)
		cookie++
		pair[0].Cookie, pair[1].Cookie, moved[from.File] = cookie|hostCookie, cookie|hostCookie, true
		renames = append(append(renames, pair...), to.changesSince(from.status, true)...)
	}
	events = append(events, renames...)
	for _, e := range d.come {
		switch {
		case moved[e.File] && arrivals[e.File] == e:
		case e.is(unix.S_IFREG):
			events = append(events, e.events(unix.IN_CREATE, unix.IN_MODIFY, unix.IN_CLOSE_WRITE)...)
		default:
			events = append(events, e.events(unix.IN_CREATE)...)
		}
	}
	return append(events, d.changes...), moved
}

// catchUp has the host watch each file, and returns events that lead from its
// listing to how it is now. It ends the watches whose files it cannot find.
func (w *Watcher) catchUp() []control.Event {
	found := w.survey(true)
	ids := slices.Sorted(maps.Keys(w.byID))
	var d difference
	for _, id := range ids {
		if x := w.byID[id]; x.Seen != nil {
			d.compare(id, x.Seen, cmp.Or(found[x], &listing{}))
		} else if found[x] != nil {
			d.unknown = true
		}
	}
	events, moved := d.events()
	for _, id := range ids {
		x := w.byID[id]
		switch now := found[x]; {
		case now == nil:
			// Linux reports a file's lost name as a change to its count of links.
			if x.Seen != nil && !x.Seen.Self.is(unix.S_IFDIR) {
				events = append(events, control.Event{Watch: id, Mask: unix.IN_ATTRIB})
			}
			events = append(events, w.end(x))
		case x.Seen != nil:
			self := entry{id, "", now.Self}
			if moved[x.File] {
				events = append(events, self.events(unix.IN_MOVE_SELF)...)
			}
			events = append(events, self.changesSince(x.Seen.Self, moved[x.File])...)
		}
	}
	if d.unknown {
		events = append(events, overflow)
	}
	return events
}
