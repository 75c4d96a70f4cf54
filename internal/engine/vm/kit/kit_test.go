package kit

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "lull/internal/testkit"
	"lull/internal/testkit/tars"
)

func hollowKit(t *testing.T, dir, id string) Kit {
	k := Kit(filepath.Join(dir, id))
	for _, part := range []string{QEMU, Kernel, Drivers, Tools, Empty} {
		OK(t, tree(k).write(part, nil, 0o600))
	}
	return k
}

func namesIn(dir string) (names []string) {
	for _, entry := range Must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	return names
}

func TestOnlyAWholeKitIsCurrent(t *testing.T) {
	dir := t.TempDir()
	k := hollowKit(t, dir, "a")
	Equal(t, fmt.Sprint(Current(dir)), "false")
	OK(t, k.MakeCurrent())
	Equal(t, fmt.Sprint(Current(dir)), fmt.Sprint(k, true))
	OK(t, os.Remove(k.Path(Kernel)))
	Equal(t, fmt.Sprint(Current(dir)), "false")
}

func TestSweep(t *testing.T) {
	dir := t.TempDir()
	OK(t, Sweep(dir+"/absent", nil))
	for _, id := range []string{"draft-x", "kept", "old", "new"} {
		OK(t, hollowKit(t, dir, id).MakeCurrent())
	}
	maker := Must(lock(dir, unix.LOCK_SH))
	OK(t, Sweep(dir, nil))
	Equal(t, len(namesIn(dir)), 5)
	OK(t, maker.Close())
	OK(t, Sweep(dir, map[string]bool{"kept": true}))
	Equal(t, fmt.Sprint(namesIn(dir)), "[current kept new]")
}

func TestUnpackStaysInItsFolder(t *testing.T) {
	outside, dir := t.TempDir(), t.TempDir()
	err := unpack(bytes.NewReader(tars.Of(tars.File("./etc/passwd", 0o644, ""), tars.Symlink(modules+"/x", outside), tars.File(modules+"/x/y", 0o644, ""))), dir)
	Equal(t, err != nil, true)
	Equal(t, fmt.Sprint(namesIn(outside), namesIn(dir)), "[] [usr]")
}

func TestFreeBlocksRefusesOtherFiles(t *testing.T) {
	file := filepath.Join(t.TempDir(), "f")
	for size, want := range map[int]string{10: "EOF", 4096: "not an ext4"} {
		OK(t, os.WriteFile(file, make([]byte, size), 0o600))
		_, err := FreeBlocks(file)
		Contains(t, fmt.Sprint(err), want)
	}
}

func FuzzPayload(f *testing.F) {
	image := append(make([]byte, 1024), "..packedsize"...)
	image[0x1f1], image[0x248] = 1, 2
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x24c:], 10)
	Equal(f, string(Must(payload(image))), "packed")
	f.Add(image)
	f.Add(image[:1028])
	f.Fuzz(func(t *testing.T, image []byte) {
		packed, err := payload(slices.Clip(image))
		Equal(t, len(packed) > 0, err == nil)
	})
}

func FuzzLoadOrder(f *testing.F) {
	const dependencies = "k/a.ko.xz: k/b.ko.xz k/c.ko.xz\nk/b.ko.xz: k/c.ko.xz\nk/c.ko.xz:\nk/d.ko.xz: k/c.ko.xz\n"
	Equal(f, strings.Join(Must(loadOrder(dependencies, []string{"a", "d"})), " "), "k/c.ko.xz k/b.ko.xz k/a.ko.xz k/d.ko.xz")
	f.Add(dependencies)
	f.Fuzz(func(t *testing.T, dependencies string) {
		if order, err := loadOrder(dependencies, []string{"a", "d"}); err == nil {
			Equal(t, len(order) >= 2 && len(slices.Compact(slices.Sorted(slices.Values(order)))) == len(order), true)
		}
	})
}
