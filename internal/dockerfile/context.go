package dockerfile

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"lull/api"
	"lull/internal/units"
)

// Context is the files that a build was sent. It is never unpacked on the host: the contents lie
// end to end in one file, and a name or a link can lead only to another of its own.
type Context struct {
	contents io.ReaderAt
	root     *node
	count    int
}

type node struct {
	kind         byte // as in a tar
	mode         int64
	modified     time.Time
	target       string
	offset, size int64
	sum          []byte // of what it holds; a folder has none until it is asked for
	children     map[string]*node
}

func newFolder() *node {
	return &node{kind: tar.TypeDir, mode: 0o755, modified: time.Now(), children: map[string]*node{}}
}

const (
	maxPath  = 4096
	maxLinks = 40
)

var errLargeContext = api.Errorf(api.CodeInvalid, "the context is over %s or %d files", units.FormatBytes(api.MaxContextBytes), api.MaxContextFiles).
	WithHint("list what the build does not need in .dockerignore")

// Spool is a file.
type Spool interface {
	io.Writer
	io.ReaderAt
}

// ReadContext reads a tar, or nothing. It keeps the contents in spool, which must be empty, and
// stay open while the context is used.
func ReadContext(r io.Reader, spool Spool) (*Context, error) {
	c := &Context{contents: spool, root: newFolder()}
	archive, out := tar.NewReader(r), bufio.NewWriterSize(spool, 1<<20)
	buf, hash := make([]byte, 64<<10), sha256.New()
	for offset := int64(0); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return c, out.Flush()
		} else if err != nil {
			return nil, badContext(err)
		}
		n := &node{kind: header.Typeflag, mode: header.Mode & 0o7777, modified: header.ModTime}
		switch n.kind {
		case tar.TypeReg, tar.TypeGNUSparse:
			if header.Size > api.MaxContextBytes-offset {
				return nil, errLargeContext
			}
			hash.Reset()
			if _, err := io.CopyBuffer(io.MultiWriter(out, hash), archive, buf); errors.Is(err, io.ErrUnexpectedEOF) {
				return nil, badContext(err)
			} else if err != nil {
				return nil, err
			}
			n.kind, n.offset, n.size, n.sum = tar.TypeReg, offset, header.Size, hash.Sum(nil)
			offset += n.size
		case tar.TypeLink:
			if n = c.find(header.Linkname, false); n == nil || n.kind == tar.TypeDir {
				return nil, badContext(fmt.Errorf("%.200q is another name of a file that it does not hold", header.Name))
			}
		case tar.TypeDir:
			n.children = map[string]*node{}
		case tar.TypeSymlink:
			n.target = header.Linkname
		default:
			continue
		}
		if err := c.add(header.Name, n); err != nil {
			return nil, err
		}
	}
}

func badContext(err error) error {
	return api.Errorf(api.CodeInvalid, "the context is not a sound, uncompressed tar: %v", err).WithHint("send it again")
}

func (c *Context) add(name string, n *node) error {
	if len(name) > maxPath || len(n.target) > maxPath {
		return badContext(fmt.Errorf("%.60q is too long", name))
	}
	parts := strings.Split(path.Clean("/" + name)[1:], "/")
	if parts[0] == "" {
		return nil
	}
	dir := c.root
	for i, part := range parts {
		child := dir.children[part]
		if i == len(parts)-1 {
			if child != nil && child.kind == tar.TypeDir && n.kind == tar.TypeDir {
				n.children = child.children
			}
			child = n
		} else if child == nil {
			child = newFolder()
		} else if child.kind != tar.TypeDir {
			return badContext(fmt.Errorf("%.200q is not in a folder", name))
		}
		if dir.children[part] != child {
			if c.count++; c.count > api.MaxContextFiles {
				return errLargeContext
			}
			dir.children[strings.Clone(part)] = child
		}
		dir = child
	}
	return nil
}

// find returns what is at name, or nil. To a link, the context is the whole file system.
func (c *Context) find(name string, followLast bool) *node {
	if c == nil {
		return nil
	}
	trail, parts := []*node{c.root}, strings.Split(name, "/")
	for links := 0; len(parts) > 0; {
		part := parts[0]
		switch parts = parts[1:]; part {
		case "", ".":
			continue
		case "..":
			trail = trail[:max(1, len(trail)-1)]
			continue
		}
		n := trail[len(trail)-1].children[part]
		if n == nil || links > maxLinks {
			return nil
		} else if n.kind != tar.TypeSymlink || len(parts) == 0 && !followLast {
			trail = append(trail, n)
			continue
		}
		if links++; path.IsAbs(n.target) {
			trail = trail[:1]
		}
		parts = append(strings.Split(n.target, "/"), parts...)
	}
	return trail[len(trail)-1]
}

func (n *node) names() []string { return slices.Sorted(maps.Keys(n.children)) }

func (c *Context) list(dir string) ([]string, error) {
	if n := c.find(dir, true); n != nil {
		return n.names(), nil
	}
	return nil, nil
}

func (c *Context) open(name string) (entries, error) {
	n := c.find(name, true)
	if n == nil {
		return nil, notInContext(name)
	}
	return &walker{contents: c.contents, ahead: []named{{"top", n}}}, nil
}

func notInContext(name string) error {
	return api.Errorf(api.CodeNotFound, "there is no %.200q in the context", name[1:]).
		WithHint("check that it is in the build's folder, is no link out of that, and is not in .dockerignore")
}

// digest sums up the names, modes and contents, but not the times, of what is at paths.
func (c *Context) digest(paths []string) (string, error) {
	hash := sha256.New()
	for _, name := range paths {
		n := c.find(name, true)
		if n == nil {
			return "", notInContext(name)
		}
		n.describe(hash, name)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func (n *node) describe(w io.Writer, name string) {
	if n.kind == tar.TypeDir && n.sum == nil {
		hash := sha256.New()
		for _, name := range n.names() {
			n.children[name].describe(hash, name)
		}
		n.sum = hash.Sum(nil)
	}
	_, _ = fmt.Fprintf(w, "%q %c %o %q %x\n", name, n.kind, n.mode, n.target, n.sum)
}

type named struct {
	name string
	*node
}

// walker goes through a tree in order of name, each folder before what it holds.
type walker struct {
	io.Reader
	contents io.ReaderAt
	ahead    []named // the next is last
}

func (w *walker) Next() (*tar.Header, error) {
	if len(w.ahead) == 0 {
		return nil, io.EOF
	}
	n := w.ahead[len(w.ahead)-1]
	w.ahead = w.ahead[:len(w.ahead)-1]
	for _, name := range slices.Backward(n.names()) {
		w.ahead = append(w.ahead, named{n.name + "/" + name, n.children[name]})
	}
	w.Reader = io.NewSectionReader(w.contents, n.offset, n.size)
	return &tar.Header{Typeflag: n.kind, Name: n.name, Linkname: n.target, Size: n.size, Mode: n.mode, ModTime: n.modified}, nil
}
