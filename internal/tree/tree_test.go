package tree

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	. "lull/internal/testkit"
)

func sh(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "LC_ALL=C")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// describe lists all that a copy is to keep, leaving out the folder skip.
func describe(root, skip string) string {
	var out strings.Builder
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if path == skip {
			return fs.SkipDir
		}
		info := Must(entry.Info())
		target, _ := os.Readlink(path)
		fmt.Fprintf(&out, "%q %v %q", path[len(root):], info.Mode(), target)
		if info.Mode().IsRegular() {
			fmt.Fprintf(&out, " %d %d %x", info.ModTime().Unix(), info.Sys().(*syscall.Stat_t).Nlink, Must(os.ReadFile(path)))
		}
		out.WriteByte('\n')
		return nil
	})
	return out.String()
}

func packed(t testing.TB, source string, follow bool) *bytes.Buffer {
	t.Helper()
	var archive bytes.Buffer
	s, err := Open(source, follow)
	OK(t, err)
	OK(t, errors.Join(s.Pack(&archive), s.Close()))
	return &archive
}

func TestRandomTreesComeOutTheSame(t *testing.T) {
	for seed := range uint64(20) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		folders, files := []string{dir + "/from"}, []string(nil)
		OK(t, os.Mkdir(folders[0], 0o750))
		for i := range 60 {
			odd := []string{"", " ", "é", "\xff", "\n", "-", "..", strings.Repeat("long", 40)}
			path := fmt.Sprint(folders[random.IntN(len(folders))], "/", odd[random.IntN(len(odd))], i)
			switch random.IntN(6) {
			case 0:
				OK(t, os.Mkdir(path, 0o700|fs.FileMode(random.IntN(0o100))))
				folders = append(folders, path)
			case 1:
				OK(t, os.Symlink([]string{"/etc/passwd", "../..", "nowhere"}[random.IntN(3)], path))
			case 2:
				if len(files) > 0 {
					OK(t, os.Link(files[random.IntN(len(files))], path))
				}
			default:
				OK(t, os.WriteFile(path, bytes.Repeat([]byte{byte(i)}, random.IntN(1200)), 0o600))
				OK(t, os.Chmod(path, 0o400|fs.FileMode(random.IntN(0o400))))
				OK(t, os.Chtimes(path, time.Time{}, time.Unix(random.Int64N(2e9), 999e6)))
				files = append(files, path)
			}
		}
		// The second copy replaces all of the first.
		for _, top := range []string{"", "/."} {
			Must(Unpack(packed(t, dir+"/from"+top, false), dir+"/to", Options{Top: Top(dir + "/from" + top)}))
			Equal(t, describe(dir+"/to", ""), describe(dir+"/from", ""))
		}
	}
}

func TestPlacesAreThoseOfCp(t *testing.T) {
	const before = "mkdir d into; echo a > d/a; echo f > f; echo old > old; ln -s f l; ln -s into linked; mkfifo pipe"
	for line, want := range map[string]string{
		"f new": "new", "f old": "old", "f into": "into/f", "f into/": "into/f", "f linked/": "into/f", "l new": "new",
		"d new": "new/a", "d new/": "new/a", "d into": "into/d/a", "d/ into": "into/d/a", "d/. into": "into/a", "d/. new": "new/a",
		"f new/": "no such file", "f none/new": "no such file", "d old": "not a directory", "f old/": "not a directory",
		"f linked": "end it with /", "f pipe": "is not replaced",
	} {
		dir := t.TempDir() + "/"
		sh(t, dir, before)
		from, to, _ := strings.Cut(line, " ")
		if _, err := Unpack(packed(t, dir+from, false), dir+to, Options{Top: Top(from)}); strings.Contains(want, " ") {
			Contains(t, fmt.Sprint(line, err), want)
		} else {
			OK(t, err)
			Equal(t, len(Must(os.ReadFile(dir+want))), 2)
		}
	}
}

func TestLinksAreFollowedOnlyWhenAsked(t *testing.T) {
	dir := t.TempDir() + "/"
	sh(t, dir, "echo f > f; ln -s f l; echo precious > precious; ln -s precious planted; ln -s precious own")
	Must(Unpack(packed(t, dir+"l", false), dir+"link", Options{Top: "l"}))
	Must(Unpack(packed(t, dir+"l", true), dir+"file", Options{Top: "l"}))
	_, err := Unpack(packed(t, dir+"f", false), dir+"planted", Options{Top: "f"})
	Contains(t, fmt.Sprint(err), "it is a link")
	Equal(t, sh(t, dir, "readlink link planted; test ! -L file; cat file precious"), "f\nprecious\nf\nprecious")
	Must(Unpack(packed(t, dir+"f", false), dir+"own", Options{Top: "f", Trusted: true}))
	Equal(t, sh(t, dir, "test -L own; cat precious"), "f")
}

type onRead func()

func (do onRead) Read([]byte) (int, error) {
	do()
	return 0, io.EOF
}

func TestAFailedCopyKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir() + "/"
	sh(t, dir, "head -c 100000 /dev/zero > new; mkdir to; echo old > to/new")
	for _, cut := range []int{50000, 700} {
		_, err := Unpack(io.LimitReader(packed(t, dir+"new", false), int64(cut)), dir+"to", Options{Top: "new"})
		Equal(t, errors.Is(err, io.ErrUnexpectedEOF), true)
		Equal(t, sh(t, dir, "ls -A to; cat to/new"), "new\nold")
	}
	// A new file is not there until it is whole.
	_, _ = Unpack(io.MultiReader(io.LimitReader(packed(t, dir+"new", false), 50000), onRead(func() { sh(t, dir, "test ! -e to/fresh") })), dir+"to/fresh", Options{Top: "new"})
	_, err := Unpack(io.MultiReader(packed(t, dir+"new", false), iotest.ErrReader(io.ErrNoProgress)), dir+"other", Options{Top: "new"})
	Equal(t, errors.Is(err, io.ErrNoProgress), true)
}

// craft makes a tar from lines of "TYPE NAME [TARGET]".
func craft(script string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for line := range strings.Lines(script) {
		f := append(strings.Fields(line), "", "", "")
		kind := map[string]byte{"d": tar.TypeDir, "l": tar.TypeSymlink, "h": tar.TypeLink, "c": tar.TypeChar, "p": tar.TypeFifo, "f": tar.TypeReg}[f[0]]
		header := &tar.Header{Typeflag: kind, Name: f[1], Linkname: f[2], Mode: 0o6777}
		if kind == tar.TypeReg {
			header.Size = 3
		}
		if w.WriteHeader(header) == nil && kind == tar.TypeReg {
			_, _ = w.Write([]byte("bad"))
		}
	}
	_ = w.Close()
	return archive.Bytes()
}

func FuzzNothingOutsideTheDestinationChanges(f *testing.F) {
	for _, script := range []string{
		"f top", "f other", "f /secret", "d top\nf top/../secret", "d top\nf ../secret", "d top\nf secret", "d .\nf ../../secret",
		"l top ..\nf top/secret", "l top .\nf top/secret", "d top\nl top/l ..\nf top/l/secret", "d top\nl top/l ../secret\nf top/l",
		"d top\nl top/l ..\nd top/l", "d top\nh top/h secret\nf top/h", "d top\nh top/h ../secret", "d top\nl top/l ..\nh top/h top/l/secret",
		"l top .\nh top top/secret", "d top\nc top/null\np top/pipe", "d top\nl top/l ../folder\nd top/l/new", "d .\nd .", "h top .",
	} {
		f.Add(script, false)
		f.Add(script, true)
	}
	f.Fuzz(func(t *testing.T, script string, contents bool) {
		dir := t.TempDir()
		OK(t, errors.Join(os.WriteFile(dir+"/secret", []byte("safe"), 0o600), os.Mkdir(dir+"/folder", 0o700)))
		before := describe(dir, "")
		dest, opts := dir, Options{Top: "top"}
		if contents {
			dest, opts.Top = dir+"/top", Contents
		}
		// What the first copy leaves is there for the second to use.
		for range 2 {
			_, _ = Unpack(bytes.NewReader(craft(script)), dest, opts)
		}
		_ = filepath.WalkDir(dir+"/top", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && Must(entry.Info()).Mode()&(fs.ModeSetuid|fs.ModeSetgid|fs.ModeDevice|fs.ModeNamedPipe) != 0 {
				t.Error(path, "is privileged")
			}
			return nil
		})
		if info, err := os.Lstat(dir + "/top"); err == nil && !info.IsDir() {
			Equal(t, info.Sys().(*syscall.Stat_t).Nlink, 1)
			OK(t, os.Remove(dir+"/top"))
		}
		Equal(t, describe(dir, dir+"/top"), before)
	})
}

func TestNestingIsLimited(t *testing.T) {
	_, err := Unpack(bytes.NewReader(craft("f "+strings.Repeat("a/", maxDepth)+"f")), t.TempDir(), Options{})
	Equal(t, errors.Is(err, errTooDeep), true)
}
