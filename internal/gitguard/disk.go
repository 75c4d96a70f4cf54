package gitguard

import (
	"crypto/rand"
	"errors"
	"io"
	"iter"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// ancestors yields the folders that hold p, the nearest first.
func ancestors(p string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for len(p) > 1 {
			if p = p[:max(strings.LastIndexByte(p, '/'), 1)]; !yield(p) {
				return
			}
		}
	}
}

func within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// stamp changes whenever a file does. It is zero for a missing file.
type stamp struct {
	fileType    uint32
	inode, size uint64
	changed     unix.StatxTimestamp
}

// unknownType is that of a file which cannot be looked at, and so may be anything.
const unknownType = unix.S_IFMT

func (g *Guard) stampOf(p string) stamp {
	var st unix.Statx_t
	err := unix.Statx(g.Root, "."+p, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS, &st)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return stamp{}
	} else if err != nil {
		return stamp{fileType: unknownType}
	}
	return stamp{uint32(st.Mode) & unix.S_IFMT, st.Ino, st.Size, st.Ctime}
}

func (g *Guard) kindOf(p string) uint32 { return g.stampOf(p).fileType }

func (g *Guard) has(dir, name string) bool { return g.kindOf(dir+"/"+name) != 0 }

func (g *Guard) open(p string, flags int, mode uint32) (*os.File, error) {
	fd, err := unix.Openat(g.Root, "."+p, flags|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), p), nil
}

var errTooLarge = errors.New("it is too large to check")

// read returns nothing for what is no regular file.
func (g *Guard) read(p string, limit int64) ([]byte, error) {
	if g.kindOf(p) != unix.S_IFREG {
		return nil, nil
	}
	f, err := g.open(p, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(text)) > limit {
		return nil, errTooLarge
	}
	return text, err
}

func (g *Guard) list(dir string) ([]string, error) {
	f, err := g.open(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return f.Readdirnames(0)
}

func (g *Guard) readLink(p string) string {
	target := make([]byte, unix.PathMax)
	n, _ := unix.Readlinkat(g.Root, "."+p, target)
	return string(target[:max(n, 0)])
}

func (g *Guard) describe(p string) (fileType uint32, linkTarget string) {
	if fileType = g.kindOf(p); fileType == unix.S_IFLNK {
		linkTarget = g.readLink(p)
	}
	return fileType, linkTarget
}

// replace puts a new file that holds text in place of the one at p. No handle or
// link to the old one reaches it.
func (g *Guard) replace(p string, text []byte) error {
	var old unix.Statx_t
	if err := unix.Statx(g.Root, "."+p, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MODE, &old); err != nil {
		return err
	}
	draft := path.Join(path.Dir(p), ".lull-"+rand.Text())
	f, err := g.open(draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, uint32(old.Mode)&0o777)
	if err != nil {
		return err
	}
	g.Made(int(f.Fd()))
	_, err = f.Write(text)
	if err = errors.Join(err, f.Close()); err == nil {
		err = unix.Renameat2(g.Root, "."+draft, g.Root, "."+p, 0)
	}
	if err != nil {
		_ = unix.Unlinkat(g.Root, "."+draft, 0)
	}
	return err
}
