package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// image is what the sandbox's image says of its commands. It is never nil.
var image atomic.Pointer[link.Image]

func init() { image.Store(new(link.Image)) }

// setUpImage readies the folders that the image's user works in. Nothing that fails here
// stops a boot.
func setUpImage(shared bool) {
	img := image.Load()
	if img.User == "" && img.Workdir == "" && len(img.State) == 0 {
		return
	}
	who, err := lookUpAccount("")
	own := func(dir string) error { return os.Chown(dir, int(who.credential.Uid), int(who.credential.Gid)) }
	var st unix.Stat_t
	if entries, _ := os.ReadDir(workspace); !shared && len(entries) == 0 && unix.Stat(workspace, &st) == nil && st.Uid == 0 {
		err = errors.Join(err, own(workspace))
	}
	if img.Workdir != "" {
		err = errors.Join(err, makeFolder(img.Workdir, own))
	}
	for _, folder := range img.State {
		shown := folder
		if rest, inHome := strings.CutPrefix(folder, "~/"); inHome {
			shown = filepath.Join(who.home, rest)
		}
		err = errors.Join(err, makeFolder(shown, own), mountState(shown, onStateDisk(folder)))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lull-guest:", err)
	}
}

// makeFolder makes dir and its parents, and calls made for each that was missing.
func makeFolder(dir string, made func(string) error) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := errors.Join(makeFolder(filepath.Dir(dir), made), os.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	return made(dir)
}

// onStateDisk returns where a state folder is kept, which is the same whatever its user is called.
func onStateDisk(folder string) string {
	return filepath.Join(link.StateDisk, strings.Replace(folder, "~/", "home/", 1))
}

// mountState shows a folder of the state disk in the place of one of the root disk. The
// first time, it starts as a copy of that one.
func mountState(folder, kept string) error {
	if _, err := os.Lstat(kept); err != nil {
		draft := filepath.Join(link.StateDisk, ".draft")
		if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(filepath.Dir(kept), 0o755), copyOwned(folder, draft)); err != nil {
			return err
		}
		if err := os.Rename(draft, kept); err != nil {
			return err
		}
	}
	return os.NewSyscallError("mount "+folder, unix.Mount(kept, folder, "", unix.MS_BIND, ""))
}

func copyOwned(from, to string) error {
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil {
			return err
		}
		st, file := info.Sys().(*syscall.Stat_t), filepath.Join(to, name)
		if err := os.Lchown(file, int(st.Uid), int(st.Gid)); err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return os.Chmod(file, info.Mode())
	})
}
