package changes

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"lull/internal/build"
	"lull/internal/engine/gvisor"
	. "lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

// edit tries one random change. Many fail, as a program's would.
func edit(r *rand.Rand, disk string) {
	folders, all := []string{disk}, []string{disk + "/a"}
	for _, name := range namesIn(disk) {
		if all = append(all, disk+"/"+name); statOf(disk+"/"+name).Mode&unix.S_IFMT == unix.S_IFDIR {
			folders = append(folders, disk+"/"+name)
		}
	}
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	old, fresh := pick(all...), pick(folders...)+"/"+pick("a", "b", "c", "line\n\xff=", strings.Repeat("n", 255))
	if r.IntN(4) == 0 {
		fresh = pick(all...)
		_ = os.RemoveAll(fresh)
	}
	info, err := os.Lstat(old)
	plain := err == nil && (info.IsDir() || info.Mode().IsRegular())
	switch n := r.IntN(17); {
	case n < 3:
		_ = os.Mkdir(fresh, 0o755)
	case n < 5:
		_ = unix.Mknod(fresh, unix.S_IFREG|0o644, 0)
	case n == 5:
		_ = unix.Mknod(fresh, []uint32{unix.S_IFIFO, unix.S_IFSOCK}[r.IntN(2)]|0o644, 0)
	case n == 6:
		_ = os.Symlink(pick("a", "../b", strings.Repeat("t", 200)), fresh)
	case n == 7:
		_ = os.Link(old, fresh)
	case n == 8:
		_ = unix.Rename(old, fresh)
	case n == 9:
		at := unix.NsecToTimespec(r.Int64N(4e18) - 1e18)
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, old, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	case !plain:
	case n == 10:
		_ = unix.Chmod(old, r.Uint32N(0o10000)|0o700)
	case n == 11:
		_ = os.Truncate(old, r.Int64N(50_000))
	case n < 14:
		_ = unix.Lsetxattr(old, pick("user.a", "user.b"), []byte(pick("", "x", "\x00\n")), 0)
	case n == 14:
		_ = unix.Lremovexattr(pick(folders...), pick("user.a", "user.b"))
	default:
		if f, err := os.OpenFile(old, os.O_WRONLY, 0); err == nil {
			_, _ = f.WriteAt(fmt.Append(nil, r.Int()), r.Int64N(30_000))
			_ = f.Close()
		}
	}
}

// describe has a line for each name, with all that a layer carries.
func describe(dir string) (lines []string) {
	firstNames := map[uint64]string{}
	for _, name := range namesIn(dir) {
		file := dir + "/" + name
		stat := statOf(file)
		if stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
			continue
		}
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = name
		}
		target, _ := os.Readlink(file)
		line := fmt.Sprintf("%q %o %v %q %q", name, stat.Mode, stat.Mtim, firstNames[stat.Ino], target)
		if stat.Mode&unix.S_IFMT == unix.S_IFREG {
			line += fmt.Sprintf(" %x", sha256.Sum256(Must(os.ReadFile(file))))
		}
		for _, key := range slices.Sorted(slices.Values(Must(attributeNames(file)))) {
			line += fmt.Sprintf(" %s=%q", key, Must(attribute(file, key)))
		}
		lines = append(lines, line)
	}
	return lines
}

func TestChangesOverTheImageGiveTheDisk(t *testing.T) {
	_, programs, err := fixture.Build()
	OK(t, err)
	store := Must(os.MkdirTemp("", "lull-"))
	defer func() { _ = fixture.RemoveAll(store) }()
	layers := Must(gvisor.New(store, Must(build.Install(os.DirFS(programs), filepath.Join(store, "builds")))))
	for seed := range uint64(10) {
		r, disk := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		var below []string
		for round, edits := range []int{120, 30, 8, 3} {
			p := snapshot(t, disk)
			for range edits {
				edit(r, disk)
			}
			name, merged := fmt.Sprint(seed, "-", round), t.TempDir()
			OK(t, layers.AddLayer(t.Context(), name, bytes.NewReader(Must(p.changes())), below...))
			below = append(below, name)
			OK(t, layers.RunOver(t.Context(), below, merged, []string{"/bin/cp", "-a", "--no-preserve=ownership", "-t", "."}, nil))
			got, want := describe(merged), describe(disk)
			for i := range max(len(got), len(want)) {
				if i >= min(len(got), len(want)) || got[i] != want[i] {
					t.Fatalf("seed %d, round %d: got %q, want %q", seed, round, got[i:min(i+1, len(got))], want[i:min(i+1, len(want))])
				}
			}
		}
	}
}
