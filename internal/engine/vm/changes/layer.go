package changes

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// layer writes nodes as a tar.
type layer struct {
	out          *bufio.Writer
	disk         string
	changedLinks map[uint64]bool
	// firstNames holds, by inode, the name that later ones link to.
	firstNames map[uint64]string
}

// needs holds for the folders above a change too, whose times would otherwise be lost.
func (l *layer) needs(n *node) bool {
	return n.changed || n.isLinked() && l.changedLinks[n.stat.Ino] || len(n.removed) > 0 || slices.ContainsFunc(n.inside, l.needs)
}

func (l *layer) addContents(folder *node) error {
	for _, base := range folder.removed {
		if whiteoutPrefix+base == opaqueMarker {
			return fmt.Errorf("an image cannot record the removal of %q", path.Join("/", folder.name, base))
		}
		if err := l.writeHeader(header{kind: typeFile, name: path.Join(folder.name, whiteoutPrefix+base)}); err != nil {
			return err
		}
	}
	for _, n := range folder.inside {
		if !l.needs(n) {
			continue
		}
		if err := l.add(n); err != nil {
			return err
		}
		if err := l.addContents(n); err != nil {
			return err
		}
	}
	return nil
}

func (l *layer) add(n *node) (err error) {
	if strings.HasPrefix(path.Base(n.name), whiteoutPrefix) {
		return fmt.Errorf("an image cannot hold %q, since a name that begins with %s marks a removal: rename it", "/"+n.name, whiteoutPrefix)
	}
	file := l.disk + "/" + n.name
	h := header{name: n.name, mode: n.stat.Mode & 0o7777, uid: n.stat.Uid, gid: n.stat.Gid, modified: n.stat.Mtim}
	if n.isLinked() {
		if h.target = l.firstNames[n.stat.Ino]; h.target != "" {
			h.kind = typeLink
			return l.writeHeader(h)
		}
		l.firstNames[n.stat.Ino] = n.name
	}
	names, err := attributeNames(file)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.Contains(name, "=") {
			return fmt.Errorf("an image cannot hold the attribute %q of %q, since its name has an equals sign", name, "/"+n.name)
		}
		value, err := attribute(file, name)
		if err != nil {
			return err
		}
		h.record("SCHILY.xattr."+name, value)
	}
	switch n.kind() {
	case unix.S_IFDIR:
		h.kind, h.name = typeFolder, n.name+"/"
	case unix.S_IFIFO:
		h.kind = typeFifo
	case unix.S_IFLNK:
		h.kind = typeSymlink
		if h.target, err = os.Readlink(file); err != nil {
			return err
		}
	default:
		h.kind, h.size = typeFile, n.stat.Size
		return l.addFile(h, file)
	}
	return l.writeHeader(h)
}

func (l *layer) addFile(h header, file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	spans, err := dataSpans(f, h.size)
	if err != nil {
		return err
	}
	var sparseMap []byte
	if h.size > 0 && !slices.Equal(spans, []span{{0, h.size}}) {
		sparseMap = h.makeSparse(spans)
	}
	if err := l.writeHeader(h); err != nil {
		return err
	}
	if _, err := l.out.Write(sparseMap); err != nil {
		return err
	}
	for _, s := range spans {
		if _, err := io.CopyN(l.out, io.NewSectionReader(f, s.start, s.length), s.length); err != nil {
			return fmt.Errorf("copy %s: %w", file, err)
		}
	}
	_, err = l.out.Write(padding(h.size))
	return err
}
