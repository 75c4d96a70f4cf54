package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	. "lull/internal/testkit"
)

// listing describes all of a tree, with each file's first name in place of its inode.
func listing(root string) string {
	var out strings.Builder
	firstName := map[uint64]string{}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		info, name := Must(entry.Info()), strings.TrimPrefix(path, root)
		st := info.Sys().(*syscall.Stat_t)
		if firstName[st.Ino] == "" {
			firstName[st.Ino] = name
		}
		target, _ := os.Readlink(path)
		mark := make([]byte, 8)
		_, _ = unix.Lgetxattr(path, "user.mark", mark)
		fmt.Fprintln(&out, name, info.Mode(), st.Uid, st.Nlink, info.ModTime().UnixNano(), firstName[st.Ino], target, mark[0])
		if info.Mode().IsRegular() {
			fmt.Fprintf(&out, "%x\n", sha256.Sum256(Must(os.ReadFile(path))))
		}
		return nil
	})
	return out.String()
}

// churn makes one random change. Many fail, as they name nothing.
func churn(r *rand.Rand, root string) {
	path := func() string {
		p := root
		for range 1 + r.IntN(3) {
			p += fmt.Sprint("/", r.IntN(6))
		}
		return p
	}
	switch a := path(); r.IntN(14) {
	case 0, 1, 2:
		_ = os.MkdirAll(a, 0o755)
	case 3, 4, 5:
		if f, err := os.OpenFile(a, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o644); err == nil {
			_, _ = f.WriteAt(fmt.Append(nil, r.Uint64()), r.Int64N(2)<<16)
			_ = f.Close()
		}
	case 6:
		_ = os.RemoveAll(a)
	case 7:
		_ = os.Rename(a, path())
	case 8, 9:
		_ = os.Link(a, path())
	case 10:
		_ = os.Symlink("missing", a)
	case 11:
		_ = os.Chmod(a, 0o700|fs.FileMode(r.IntN(0o100))|fs.ModeSetuid)
	case 12:
		_ = unix.Lsetxattr(a, "user.mark", []byte{byte(r.Uint32())}, 0)
	case 13:
		_ = unix.Lremovexattr(a, "user.mark")
	}
}

func newMirror(t *testing.T) *Mirror {
	dir := t.TempDir()
	m := &Mirror{From: dir + "/from", To: dir + "/to"}
	OK(t, os.Mkdir(m.From, 0o755))
	// This is more than a little.
	OK(t, os.WriteFile(m.From+"/large", make([]byte, 2*littleBytes), 0o644))
	return m
}

func TestACopyOfAChangingTreeEndsTheSame(t *testing.T) {
	for seed := range uint64(12) {
		m, r := newMirror(t), rand.New(rand.NewPCG(seed, 0))
		for range 600 {
			churn(r, m.From)
		}
		time.Sleep(10 * time.Millisecond)
		approached := make(chan error)
		go func() { approached <- m.Approach(t.Context()) }()
		for range seed * 20 {
			churn(r, m.From)
		}
		OK(t, <-approached)
		for range 40 {
			churn(r, m.From)
		}
		OK(t, m.Finish(t.Context()))
		Equal(t, listing(m.To), listing(m.From))
		Equal(t, len(Must(os.ReadDir(filepath.Dir(m.To)))), 2)
	}
}

func TestAChangeThroughAMappingIsCopied(t *testing.T) {
	m := newMirror(t)
	f := Must(os.OpenFile(m.From+"/large", os.O_RDWR, 0))
	defer func() { _ = f.Close() }()
	mapped := Must(unix.Mmap(int(f.Fd()), 0, 4096, unix.PROT_WRITE, unix.MAP_SHARED))
	mapped[0] = 1
	time.Sleep(10 * time.Millisecond)
	OK(t, m.Approach(t.Context()))
	mapped[0] = 2
	OK(t, m.Finish(t.Context()))
	Equal(t, Must(os.ReadFile(m.To + "/large"))[0], 2)
}

func TestWhatIsSettledIsCopiedOnceAndHolesStay(t *testing.T) {
	m := newMirror(t)
	OK(t, os.Truncate(m.From+"/large", 1<<40))
	time.Sleep(10 * time.Millisecond)
	OK(t, m.Approach(t.Context()))
	var before, after unix.Stat_t
	Need(t, unix.Stat(m.To+"/large", &before) == nil, "a temporary folder on a disk")
	OK(t, m.Finish(t.Context()))
	OK(t, unix.Stat(m.To+"/large", &after))
	Equal(t, versionOf(&after), versionOf(&before))
	Equal(t, after.Size == 1<<40 && after.Blocks*512 < 4*littleBytes, true)
}

func TestLimitsAndCancellation(t *testing.T) {
	m := newMirror(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	Equal(t, errors.Is(m.Finish(ctx), context.Canceled), true)
	dir := Must(openFolder(unix.AT_FDCWD, m.From))
	for range MaxDepth + 1 {
		OK(t, unix.Mkdirat(dir, "d", 0o755))
		next := Must(openFolder(dir, "d"))
		closeFD(dir)
		dir = next
	}
	closeFD(dir)
	Contains(t, fmt.Sprint(m.Finish(t.Context())), "nest over")
	OK(t, m.Discard())
	Equal(t, len(Must(os.ReadDir(filepath.Dir(m.To)))), 1)
}
