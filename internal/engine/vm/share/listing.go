package share

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/share/fuse"
)

// A listing's offsets are the host's own, which outlast a save. A pinned folder's starts with its
// pins, at offsets that the host is all but sure not to use.
const afterFirstPin = 0x4c55_4c4c_0000_0001

// listing is a reply that is being filled.
type listing struct {
	out  []byte
	room int
	// enter, unless nil, gives each name its entry.
	enter func(name string) fuse.EntryOut
}

// add reports whether there was room.
func (l *listing) add(d fuse.Dirent, name string) bool {
	var entry fuse.EntryOut
	d.NameSize = uint32(len(name))
	padding := -len(name) & 7
	size := len(fuse.Bytes(&d)) + len(name) + padding
	if l.enter != nil {
		size += len(fuse.Bytes(&entry))
	}
	if l.room -= size; l.room < 0 {
		return false
	}
	if l.enter != nil {
		entry = l.enter(name)
		l.out = append(l.out, fuse.Bytes(&entry)...)
	}
	l.out = append(append(append(l.out, fuse.Bytes(&d)...), name...), make([]byte, padding)...)
	return true
}

func (s *Server) list(h *handle, in fuse.TransferIn, withEntries bool) ([]byte, error) {
	dir := h.node
	if !dir.isDir() {
		return nil, unix.ENOTDIR
	}
	f, err := s.find(dir)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	l := &listing{room: int(in.Size)}
	if withEntries {
		l.enter = func(name string) (entry fuse.EntryOut) {
			if checkName(name) == nil && dir.pin.Child(name) == nil {
				// Without an entry the guest looks the name up later.
				entry, _, _ = s.enterAt(dir, f, name)
			}
			return entry
		}
	}
	offset := in.Offset
	if offset == 0 {
		f.Refresh(h.Handle)
	}
	if pin := dir.pin; pin != nil && (offset == 0 || uint64(offset-afterFirstPin) < uint64(len(pin.Children))) {
		names := slices.Sorted(maps.Keys(pin.Children))
		for i := max(offset-afterFirstPin+1, 0); i < int64(len(names)); i++ {
			if !l.add(fuse.Dirent{Inode: pin.Children[names[i]].Inode, Next: afterFirstPin + i, Type: unix.DT_DIR}, names[i]) {
				return l.out, nil
			}
		}
		offset = 0
	}
	err = l.addFromHost(h, offset)
	if len(l.out) > 0 || errors.Is(err, unix.ENOENT) {
		// Lookups have been counted, or the folder has been removed.
		err = nil
	}
	return l.out, err
}

func (l *listing) addFromHost(h *handle, offset int64) error {
	if _, err := unix.Seek(h.FD, offset, unix.SEEK_SET); err != nil {
		return err
	}
	for buffer := make([]byte, 2048); ; {
		size, err := unix.Getdents(h.FD, buffer)
		if size <= 0 {
			return err
		}
		for rest := buffer[:size]; len(rest) > 0; {
			r := &fuse.Request{Rest: rest}
			d := fuse.Dirent{Inode: fuse.Take[uint64](r), Next: fuse.Take[int64](r)}
			rest, d.Type = rest[fuse.Take[uint16](r):], uint32(fuse.Take[uint8](r))
			if d.Type == unix.DT_SOCK {
				// It may stand for a pipe.
				d.Type = unix.DT_UNKNOWN
			}
			if name := r.Text(); h.node.pin.Child(name) == nil && !l.add(d, name) {
				return nil
			}
		}
	}
}
