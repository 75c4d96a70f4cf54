// Package changes writes how a disk differs from its image, as an OCI layer.
package changes

import (
	"bufio"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// Write writes a layer's tar that turns the tree image into the tree disk. Neither may change
// meanwhile, and disk's file system must have begun as a block-for-block copy of image's.
//
// Sockets, devices and the attributes of the top folder are left out. It fails on what a layer
// cannot hold, such as a new name that begins with ".wh.".
func Write(w io.Writer, image, disk string) error {
	return write(w, image, disk, func(_ string, old, now *unix.Stat_t) bool { return old.Ino == now.Ino && old.Ctim == now.Ctim })
}

// sameTest reports whether two files of one name and type are one file, untouched.
type sameTest func(name string, old, now *unix.Stat_t) bool

func write(w io.Writer, image, disk string, same sameTest) error {
	s := scanner{image: image, disk: disk, same: same, changedLinks: map[uint64]bool{}}
	top := &node{name: "."}
	if err := s.scanFolder(top, true); err != nil {
		return err
	}
	l := layer{out: bufio.NewWriterSize(w, 256<<10), disk: disk, changedLinks: s.changedLinks, firstNames: map[uint64]string{}}
	if err := l.addContents(top); err != nil {
		return err
	}
	return l.close()
}

// node is a name on the disk that the layer may have to list.
type node struct {
	name    string
	stat    unix.Stat_t
	changed bool
	// A folder has the names that it has lost, and its nodes.
	removed []string
	inside  []*node
}

func (n *node) kind() uint32 { return n.stat.Mode & unix.S_IFMT }

func (n *node) isLinked() bool { return n.kind() != unix.S_IFDIR && n.stat.Nlink > 1 }

type scanner struct {
	image, disk string
	same        sameTest
	// changedLinks holds the inodes that have several names, of which one has changed. The layer
	// lists them all, since a hard link cannot reach into another layer.
	changedLinks map[uint64]bool
}

// scanFolder looks in the image only if it has a folder of that name, so it follows no link there.
func (s *scanner) scanFolder(folder *node, inImage bool) error {
	names, err := sortedNames(s.disk + "/" + folder.name)
	var oldNames []string
	if err == nil && inImage {
		oldNames, err = sortedNames(s.image + "/" + folder.name)
	}
	if err != nil {
		return err
	}
	for _, base := range oldNames {
		if _, kept := slices.BinarySearch(names, base); !kept {
			folder.removed = append(folder.removed, base)
		}
	}
	for _, base := range names {
		_, existed := slices.BinarySearch(oldNames, base)
		if err := s.scanEntry(folder, base, existed); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) scanEntry(folder *node, base string, existed bool) error {
	n := &node{name: path.Join(folder.name, base)}
	var old unix.Stat_t
	err := lstat(s.disk+"/"+n.name, &n.stat)
	if err == nil && existed {
		err = lstat(s.image+"/"+n.name, &old)
	}
	if err != nil {
		return err
	}
	sameKind := old.Mode&unix.S_IFMT == n.kind()
	n.changed = !sameKind || !s.same(n.name, &old, &n.stat)
	switch n.kind() {
	case unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK:
		if existed && n.changed {
			folder.removed = append(folder.removed, base)
		}
		return nil
	case unix.S_IFDIR:
		// A folder that merges with the image's keeps the attributes of that one.
		lost := false
		if sameKind && n.changed {
			if lost, err = s.lostAttribute(n.name); err != nil {
				return err
			}
		}
		if lost {
			folder.removed = append(folder.removed, base)
		}
		if err := s.scanFolder(n, sameKind && !lost); err != nil {
			return err
		}
	}
	if n.isLinked() && n.changed {
		s.changedLinks[n.stat.Ino] = true
	}
	if n.changed || n.isLinked() || len(n.inside)+len(n.removed) > 0 {
		folder.inside = append(folder.inside, n)
	}
	return nil
}

func (s *scanner) lostAttribute(name string) (bool, error) {
	old, err := attributeNames(s.image + "/" + name)
	if err != nil || len(old) == 0 {
		return false, err
	}
	now, err := attributeNames(s.disk + "/" + name)
	return slices.ContainsFunc(old, func(attribute string) bool { return !slices.Contains(now, attribute) }), err
}

func sortedNames(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, err
}
