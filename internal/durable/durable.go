// Package durable changes files so that the change outlives a power cut.
package durable

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Rename moves a file or a folder and syncs the folder that receives it.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// Swap renames from to to. If something was there, the two change places in one step.
func Swap(from, to string) (replaced bool, err error) {
	if _, err := os.Lstat(to); err != nil {
		return false, Rename(from, to)
	}
	if err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE); err != nil {
		return false, &os.LinkError{Op: "exchange", Old: from, New: to, Err: err}
	}
	return true, SyncDir(filepath.Dir(to))
}

// SyncDir makes a folder's entries lasting.
func SyncDir(dir string) error { return withFile(dir, (*os.File).Sync) }

// WriteFile writes and syncs a private file.
func WriteFile(path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	return withFile(path, (*os.File).Sync)
}

// SyncAll syncs the whole file system that holds dir.
func SyncAll(dir string) error {
	return withFile(dir, func(f *os.File) error { return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd()))) })
}

// Publish syncs all that is under the folder from, and then renames it.
func Publish(from, to string) error {
	if err := SyncAll(from); err != nil {
		return err
	}
	return Rename(from, to)
}

func withFile(path string, use func(*os.File) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}
