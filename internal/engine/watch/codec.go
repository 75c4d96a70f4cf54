package watch

import (
	"bytes"
	"encoding/binary"
	"io"
)

// Saved watches are a run of records, each a fixed part and a name that ends in NUL:
// a savedWatch and its path, then a status and a name for each of its entries. Only
// the build that wrote them reads them.

type savedWatch struct {
	ID              uint64
	Mask, Entries   uint32
	File            identity
	Self            status
	Listed, Partial bool
}

func appendRecord(out []byte, fixed any, name string) []byte {
	// This fails only for a type whose size is not fixed.
	out, _ = binary.Append(out, binary.LittleEndian, fixed)
	return append(append(out, name...), 0)
}

func cutRecord(in *[]byte, fixed any) (name string, err error) {
	n, err := binary.Decode(*in, binary.LittleEndian, fixed)
	if err != nil {
		return "", err
	}
	text, rest, ended := bytes.Cut((*in)[n:], []byte{0})
	if *in = rest; !ended {
		return "", io.ErrUnexpectedEOF
	}
	return string(text), nil
}

func encode(watches map[uint64]*watch) (out []byte) {
	for _, x := range watches {
		var seen listing
		if x.Seen != nil {
			seen = *x.Seen
		}
		out = appendRecord(out, savedWatch{x.ID, x.Mask, uint32(len(seen.Entries)), x.File, seen.Self, x.Seen != nil, seen.Partial}, x.Path)
		for name, entry := range seen.Entries {
			out = appendRecord(out, entry, name)
		}
	}
	return out
}

// decode returns the watches that come before any damage.
func decode(in []byte) (watches []*watch, err error) {
	for len(in) > 0 {
		var s savedWatch
		path, err := cutRecord(&in, &s)
		if err != nil {
			return watches, err
		}
		x := &watch{ID: s.ID, Mask: s.Mask, File: s.File, Path: path}
		if s.Listed {
			x.Seen = &listing{Self: s.Self, Entries: map[string]status{}, Partial: s.Partial}
			for range s.Entries {
				var entry status
				name, err := cutRecord(&in, &entry)
				if err != nil {
					return watches, err
				}
				x.Seen.Entries[name] = entry
			}
		}
		watches = append(watches, x)
	}
	return watches, nil
}
