// Package tree copies files and folders through a tar stream, for both ends of `lull cp`.
//
// It keeps modes, modification times, and symbolic and hard links. It holds one buffer
// whatever a file's size, and trusts nothing in a tar that it reads.
package tree

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	bufferSize = 512 << 10
	// maxDepth bounds the folders that are open at once.
	maxDepth = 512
	// Contents is the top of a tar that holds what is in a folder, and not the folder.
	Contents = "."
)

// Top returns the name under which Pack stores source. As with cp, "dir/." is Contents.
func Top(source string) string {
	if name := path.Base(source); name != "/" && name != ".." {
		return name
	}
	return Contents
}

// Source is a file, link or folder that is ready to be packed.
type Source struct {
	parent    *os.Root
	name, top string
}

// Open finds source. If that is a link, it is copied as one unless follow is set.
func Open(source string, follow bool) (*Source, error) {
	s := &Source{top: Top(source)}
	if _, err := os.Lstat(source); err != nil {
		return nil, err
	}
	var err error
	if follow || s.top == Contents || strings.HasSuffix(source, "/") {
		if source, err = filepath.EvalSymlinks(source); err != nil {
			return nil, err
		}
	}
	dir, name := filepath.Split(source)
	if s.name = name; name == "" || name == ".." {
		dir, s.name = source+"/", "."
	}
	s.parent, err = os.OpenRoot(dir + ".")
	return s, err
}

// Close lets go of the source.
func (s *Source) Close() error { return s.parent.Close() }

// Pack writes the source as a tar. It leaves out sockets, which a tar cannot hold.
func (s *Source) Pack(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, bufferSize)
	p := &packer{tar: tar.NewWriter(buffered), buf: make([]byte, bufferSize), linked: map[inode]string{}}
	if err := p.add(s.parent, s.name, s.top, 0); err != nil {
		return err
	}
	return errors.Join(p.tar.Close(), buffered.Flush())
}

type inode struct{ device, number uint64 }

type packer struct {
	tar *tar.Writer
	buf []byte
	// linked holds the first name of each file that has several.
	linked map[inode]string
}

// add stores name in dir under the name as.
func (p *packer) add(dir *os.Root, name, as string, depth int) error {
	info, err := dir.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) && depth > 0 || err == nil && info.Mode().Type() == fs.ModeSocket {
		return nil
	}
	var target string
	if err == nil && info.Mode().Type() == fs.ModeSymlink {
		target, err = dir.Readlink(name)
	}
	if err != nil {
		return about(as, err)
	}
	header, err := tar.FileInfoHeader(unnamedOwners{info}, target)
	if err != nil {
		return about(as, err)
	}
	header.Name, header.ModTime = as, header.ModTime.Truncate(time.Second)
	switch {
	case info.IsDir():
		header.Name += "/"
		return p.addFolder(dir, name, header, depth)
	case info.Mode().IsRegular():
		return about(as, p.addFile(dir, name, header, info.Sys().(*syscall.Stat_t)))
	}
	return p.tar.WriteHeader(header)
}

func (p *packer) addFile(dir *os.Root, name string, header *tar.Header, st *syscall.Stat_t) error {
	if id := (inode{st.Dev, st.Ino}); st.Nlink > 1 {
		if first, seen := p.linked[id]; seen {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
			return p.tar.WriteHeader(header)
		}
		p.linked[id] = header.Name
	}
	// It may have become a named pipe since it was looked at.
	f, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := p.tar.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.CopyBuffer(p.tar, io.LimitReader(f, header.Size), p.buf)
	if err == nil && n < header.Size {
		err = errors.New("it shrank while it was being read")
	}
	return err
}

func (p *packer) addFolder(parent *os.Root, name string, header *tar.Header, depth int) error {
	if depth >= maxDepth {
		return errTooDeep
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return about(header.Name, err)
	}
	defer func() { _ = dir.Close() }()
	names, err := Names(dir)
	if err != nil {
		return about(header.Name, err)
	}
	if err := p.tar.WriteHeader(header); err != nil {
		return err
	}
	for _, child := range names {
		if err := p.add(dir, child, header.Name+child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// Names returns the names in a folder, sorted.
func Names(dir *os.Root) ([]string, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// unnamedOwners spares a look in the password file for each entry.
type unnamedOwners struct{ fs.FileInfo }

func (unnamedOwners) Uname() (string, error) { return "", nil }
func (unnamedOwners) Gname() (string, error) { return "", nil }

var errTooDeep = fmt.Errorf("folders are nested more than %d deep", maxDepth)

// about names the file that err concerns, in place of a system call and a part of its path.
func about(name string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		err = e.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.300s: %w", name, err)
}
