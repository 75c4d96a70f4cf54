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
	"sync"
	"syscall"
	"time"
)

const (
	bufferSize = 1 << 20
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
	// Choose, if set, is asked about each entry before it is read, by its path below the top.
	Choose func(name string) Choice

	parent    *Folder
	name, top string
}

// Choice says whether an entry is packed.
type Choice int

// The choices.
const (
	Take Choice = iota
	Skip
	// Search leaves the entry itself out, but asks about what it holds.
	Search
)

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
	s.parent, err = OpenFolder(dir + ".")
	return s, err
}

// Close lets go of the source.
func (s *Source) Close() error { return s.parent.Close() }

// Pack writes the source as a tar. It leaves out sockets, which a tar cannot hold.
func (s *Source) Pack(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, bufferSize)
	p := &packer{tar: tar.NewWriter(buffered), linked: map[inode]string{}, choose: s.Choose}
	if err := p.add(s.parent, look(s.parent, s.name), s.top, 0); err != nil {
		return err
	}
	return errors.Join(p.tar.Close(), buffered.Flush())
}

// buffer is made when the first large file needs it.
type buffer []byte

func (b *buffer) get() []byte {
	if *b == nil {
		*b = make([]byte, bufferSize)
	}
	return *b
}

type inode struct{ device, number uint64 }

type packer struct {
	tar *tar.Writer
	buf buffer
	// linked holds the first name of each file that has several.
	linked map[inode]string
	choose func(name string) Choice
}

// choice takes a name as the tar has it.
func (p *packer) choice(as string) Choice {
	if _, name, _ := strings.Cut(strings.TrimSuffix(as, "/"), "/"); p.choose != nil && name != "" {
		return p.choose(name)
	}
	return Take
}

// found is what can be learned of an entry before its turn comes.
type found struct {
	name, target string
	info         fs.FileInfo
	small        *[smallFile]byte // a small file's contents
	err          error
}

var errShrank = errors.New("it shrank while it was being read")

func look(dir *Folder, name string) (f found) {
	f.name = name
	switch f.info, f.err = dir.Lstat(name); {
	case f.err != nil:
	case f.info.Mode().Type() == fs.ModeSymlink:
		f.target, f.err = dir.Readlink(name)
	case f.info.Mode().IsRegular() && f.info.Size() <= smallFile:
		f.small = smallBuffers.Get().(*[smallFile]byte)
		f.err = read(dir, name, func(r io.Reader) error {
			_, err := io.ReadFull(r, f.small[:f.info.Size()])
			return err
		})
	}
	return f
}

func read(dir *Folder, name string, use func(io.Reader) error) error {
	f, err := dir.open(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err = use(f); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errShrank
	}
	return err
}

// add stores f, which is in dir, under the name as.
func (p *packer) add(dir *Folder, f found, as string, depth int) error {
	if errors.Is(f.err, fs.ErrNotExist) && depth > 0 || f.err == nil && f.info.Mode().Type() == fs.ModeSocket {
		return nil
	} else if f.err != nil {
		return about(as, f.err)
	}
	header, err := tar.FileInfoHeader(unnamedOwners{f.info}, f.target)
	if err != nil {
		return about(as, err)
	}
	header.Name, header.ModTime = as, header.ModTime.Truncate(time.Second)
	switch {
	case f.info.IsDir():
		header.Name += "/"
		return p.addFolder(dir, f.name, header, depth)
	case f.info.Mode().IsRegular():
		return about(as, p.addFile(dir, f, header))
	}
	return p.tar.WriteHeader(header)
}

func (p *packer) addFile(dir *Folder, f found, header *tar.Header) error {
	if st := f.info.Sys().(*syscall.Stat_t); st.Nlink > 1 {
		id := inode{st.Dev, st.Ino}
		if first, seen := p.linked[id]; seen {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
			return p.tar.WriteHeader(header)
		}
		p.linked[id] = header.Name
	}
	if err := p.tar.WriteHeader(header); err != nil {
		return err
	} else if f.small != nil {
		defer smallBuffers.Put(f.small)
		_, err = p.tar.Write(f.small[:header.Size])
		return err
	}
	return read(dir, f.name, func(r io.Reader) error {
		n, err := io.CopyBuffer(p.tar, io.LimitReader(r, header.Size), p.buf.get())
		if err == nil && n < header.Size {
			return errShrank
		}
		return err
	})
}

func (p *packer) addFolder(parent *Folder, name string, header *tar.Header, depth int) error {
	if depth >= maxDepth {
		return errTooDeep
	}
	dir, err := parent.openFolder(name)
	if err != nil {
		return about(header.Name, err)
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Names()
	if err != nil {
		return about(header.Name, err)
	}
	if p.choice(header.Name) == Take {
		if err := p.tar.WriteHeader(header); err != nil {
			return err
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		choice := p.choice(header.Name + name)
		if choice != Search {
			return choice == Skip
		}
		info, err := dir.Lstat(name)
		return err != nil || !info.IsDir()
	})
	// Each folder on the way down holds a batch, so deep ones get small batches.
	for batch := range slices.Chunk(names, max(1, workers*ahead/max(1, depth/4))) {
		for _, child := range lookAtAll(dir, batch) {
			if err := p.add(dir, child, header.Name+child.name, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func lookAtAll(dir *Folder, names []string) []found {
	all := make([]found, len(names))
	var looking sync.WaitGroup
	for first := range min(workers, len(names)) {
		looking.Go(func() {
			for i := first; i < len(names); i += workers {
				all[i] = look(dir, names[i])
			}
		})
	}
	looking.Wait()
	return all
}

// Names returns the names in the folder, sorted. It can be called once.
func (f *Folder) Names() ([]string, error) {
	names, err := f.self.Readdirnames(0)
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
