package watch

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	. "lull/internal/testkit"
)

type plainFolder string

func (f plainFolder) OpenPath(path string) (int, error) {
	return unix.Open(filepath.Join(string(f), path), unix.O_PATH|unix.O_CLOEXEC, 0)
}

func (plainFolder) Hides(_, _ string) bool { return false }

func TestHostWatchesAreBounded(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	w := New(Options{Folder: plainFolder(dir), ProcSelfFD: Must(unix.Open("/proc/self/fd", unix.O_PATH, 0)), Turn: new(sync.Mutex), Deliver: func([]control.Event) {}})
	w.limit = 3
	add := func(i int) (uint64, error) {
		OK(t, os.MkdirAll(filepath.Join(dir, strconv.Itoa(i)), 0o755))
		return w.Add(strconv.Itoa(i), unix.IN_CREATE)
	}
	first, _, _ := Must(add(0)), Must(add(1)), Must(add(2))
	_, err := add(3)
	Equal(t, errors.Is(err, unix.ENOSPC), true)
	Equal(t, Must(add(0)), first)
	w.Remove(first)
	Must(add(3))
}

func FuzzSavedWatches(f *testing.F) {
	x := &watch{ID: 7, Mask: 2, Path: "/\xff", Seen: &listing{Entries: map[string]status{"a": {Size: 1}, "\xfe": {Changed: -1}}}}
	whole := encode(map[uint64]*watch{7: x})
	Equal(f, reflect.DeepEqual(Must(decode(whole)), []*watch{x}), true)
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		watches, _ := decode(data)
		for _, x := range watches {
			Equal(t, reflect.DeepEqual(Must(decode(encode(map[uint64]*watch{x.ID: x}))), []*watch{x}), true)
		}
	})
}
