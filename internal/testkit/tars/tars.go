// Package tars builds tars by hand, for tests.
package tars

import (
	"archive/tar"
	"bytes"
	"time"
)

// Modified is the time of every entry.
var Modified = time.Unix(1_000_000_000, 0)

// Entry is one name in a tar.
type Entry struct {
	tar.Header
	Contents string
}

// File returns a regular file.
func File(name string, mode int64, contents string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(contents))}, contents}
}

// Whiteout returns an empty file.
func Whiteout(name string) Entry { return File(name, 0, "") }

// Folder returns a folder.
func Folder(name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}}
}

// Symlink returns a symbolic link.
func Symlink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// Link returns a hard link.
func Link(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
}

// Special returns an entry of any other type.
func Special(name string, kind byte) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: name, Mode: 0o644}}
}

// OwnedBy returns e with that owner.
func (e Entry) OwnedBy(uid, gid int) Entry {
	e.Uid, e.Gid = uid, gid
	return e
}

// With returns e with one extended attribute.
func (e Entry) With(attribute, value string) Entry {
	e.PAXRecords = map[string]string{"SCHILY.xattr." + attribute: value}
	return e
}

// Claiming returns the start of a tar whose one file is that large.
func Claiming(size int64) []byte {
	var out bytes.Buffer
	if err := tar.NewWriter(&out).WriteHeader(&tar.Header{Name: "large", Size: size}); err != nil {
		panic(err)
	}
	return out.Bytes()
}

// Of returns a tar.
func Of(entries ...Entry) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		e.ModTime = Modified
		if err := w.WriteHeader(&e.Header); err != nil {
			panic(err)
		}
		_, _ = w.Write([]byte(e.Contents))
	}
	_ = w.Close()
	return out.Bytes()
}
