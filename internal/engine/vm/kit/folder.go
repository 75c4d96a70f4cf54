package kit

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/durable"
)

// currentLink, in a folder of kits, leads to the one that new machines use.
const currentLink = "current"

const staleAfter = 90 * 24 * time.Hour

// Current returns the kit in dir that new machines use.
func Current(dir string) (Kit, bool) {
	id, err := os.Readlink(filepath.Join(dir, currentLink))
	if k := Kit(filepath.Join(dir, id)); err == nil && k.isWhole() {
		return k, true
	}
	return "", false
}

// MakeCurrent has new machines use k.
func (k Kit) MakeCurrent() error {
	dir := filepath.Dir(string(k))
	link := draftIn(dir)
	if err := os.Symlink(k.ID(), link); err != nil {
		return err
	}
	return durable.Rename(link, filepath.Join(dir, currentLink))
}

func draftIn(dir string) string { return filepath.Join(dir, "draft-"+rand.Text()) }

// Sweep removes drafts, and the kits that are neither current nor kept. While a kit is being made
// it does nothing.
func Sweep(dir string, keep map[string]bool) error {
	folder, err := lock(dir, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	current, err := os.Readlink(filepath.Join(dir, currentLink))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names, err := folder.Readdirnames(0)
	for _, name := range names {
		if name != currentLink && name != current && !keep[name] {
			// No part of a kit is ever left under the kit's name.
			retired := draftIn(dir)
			err = errors.Join(err, os.Rename(filepath.Join(dir, name), retired), os.RemoveAll(retired))
		}
	}
	return err
}

// lock holds dir until the file is closed.
func lock(dir string, how int) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), how); err != nil {
		return nil, errors.Join(os.NewSyscallError("flock", err), folder.Close())
	}
	return folder, nil
}

// Check says which kit dir has, or whether one can be made.
func Check(dir string) api.Check {
	check := api.Check{Name: "vm kit", Status: api.CheckOK, Detail: "the first start on the vm engine fetches QEMU and Linux from Debian " + suite}
	if k, ok := Current(dir); ok {
		check.Detail = k.About() + " (kit " + k.ID() + ")"
		link := filepath.Join(dir, currentLink)
		if info, err := os.Lstat(link); err == nil && time.Since(info.ModTime()) > staleAfter {
			check.Status, check.Detail = api.CheckWarning, check.Detail+", fetched on "+info.ModTime().Format(time.DateOnly)+", may lack security fixes"
			check.Fix = "to have the next start fetch the newest, remove the link " + link
		}
	} else if lack := findLack(); lack != nil {
		check.Status, check.Detail, check.Fix = api.CheckWarning, lack.Message, lack.Hint
	}
	return check
}
