package changes

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "lull/internal/testkit"
)

// pair stands in for two mounts. The image is a copy, so the test remembers what the disk's files were.
type pair struct {
	image, disk string
	before      map[string]unix.Stat_t
}

func sh(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
}

func statOf(file string) (stat unix.Stat_t) {
	Must(0, lstat(file, &stat))
	return stat
}

func namesIn(dir string) (names []string) {
	Must(0, filepath.WalkDir(dir, func(file string, _ os.DirEntry, err error) error {
		names = append(names, Must(filepath.Rel(dir, file)))
		return err
	}))
	return names[1:]
}

func snapshot(t *testing.T, disk string) pair {
	scratch := t.TempDir()
	p := pair{image: scratch + "/image", disk: disk, before: map[string]unix.Stat_t{}}
	sh(t, disk, "cp -a . "+p.image)
	for _, name := range namesIn(disk) {
		p.before[name] = statOf(disk + "/" + name)
	}
	// Files' times may come from a clock that moves in ticks.
	for first := statOf(scratch).Ctim; statOf(scratch).Ctim == first; {
		OK(t, os.Chmod(scratch, 0o700))
	}
	return p
}

func (p pair) changes() ([]byte, error) {
	var out bytes.Buffer
	err := write(&out, p.image, p.disk, func(name string, _, now *unix.Stat_t) bool {
		return p.before[name].Ino == now.Ino && p.before[name].Ctim == now.Ctim
	})
	return out.Bytes(), err
}

func listing(layer []byte) string {
	var names []string
	for entries := tar.NewReader(bytes.NewReader(layer)); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(names, " ")
		}
		if Must(h, err).Typeflag == tar.TypeLink {
			h.Name += "=" + h.Linkname
		}
		names = append(names, h.Name)
	}
}

func TestOnlyChangesAreListed(t *testing.T) {
	for edit, want := range map[string]string{
		"true":                    "",
		"echo x >> a/b/f":         "a/ a/b/ a/b/f",
		"rm -r a":                 ".wh.a z/ z/twin",
		"rm -r a/b; ln -s /z a/b": "a/ a/b",
		"ln a/b/f new":            "a/ a/b/ a/b/f new=a/b/f",
		"mv z y":                  ".wh.z a/ a/one y/ y/twin=a/one",
		"touch .wh.x":             `an image cannot hold "/.wh.x", since a name that begins with .wh. marks a removal: rename it`,
		"rm .wh..opq":             `an image cannot record the removal of "/.wh..opq"`,
	} {
		disk := t.TempDir()
		sh(t, disk, "mkdir -p a/b z; touch a/b/f a/one .wh..opq; ln a/one z/twin")
		p := snapshot(t, disk)
		sh(t, disk, edit)
		if layer, err := p.changes(); err != nil {
			Equal(t, err.Error(), want)
		} else {
			Equal(t, listing(layer), want)
		}
	}
}

func TestATreeDoesNotDifferFromItself(t *testing.T) {
	disk := t.TempDir()
	sh(t, disk, "mkdir a; touch a/f; ln a/f g")
	var layer bytes.Buffer
	OK(t, Write(&layer, disk, disk))
	Equal(t, listing(layer.Bytes()), "")
}

func TestHolesAreNotSent(t *testing.T) {
	disk, unpacked := t.TempDir(), t.TempDir()
	sh(t, disk, "echo start > f; truncate -s 20G f; echo end >> f; truncate -s 30G f")
	var layer bytes.Buffer
	OK(t, Write(&layer, unpacked, disk))
	Equal(t, layer.Len() < 64<<10, true)
	OK(t, os.WriteFile(unpacked+"/layer", layer.Bytes(), 0o600))
	sh(t, unpacked, fmt.Sprintf(`tar xf layer; test $(stat -c %%s f) = %d; test "$(tail -c +%d f | head -c 3)" = end`, 30<<30, 20<<30+1))
}

func TestHeadersHoldWhatUstarCannot(t *testing.T) {
	var out bytes.Buffer
	l := layer{out: bufio.NewWriter(&out)}
	OK(t, l.writeHeader(header{kind: typeFile, name: "f", uid: 1 << 30, gid: 42, size: 9 << 30, modified: unix.Timespec{Sec: -1, Nsec: 5}}))
	OK(t, l.out.Flush())
	h := Must(tar.NewReader(&out).Next())
	Equal(t, fmt.Sprint(h.Uid, h.Gid, h.Size, h.ModTime.UnixNano()), fmt.Sprint(1<<30, 42, 9<<30, -999_999_995))
}
