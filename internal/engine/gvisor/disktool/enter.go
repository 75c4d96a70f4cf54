package disktool

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
)

// Read prints a tar of the regular files at or under some paths of a disk.
const Read control.Op = "read"

// ThenPaths comes between Read's disk and its paths.
const ThenPaths = "--"

// openDisk returns a descriptor of a disk's root. A disk is its upper folder, its work folder, and
// then its layers, the highest first.
func openDisk(disk []string) (int, error) {
	upper, work, lower := disk[0], disk[1], disk[2:]
	if len(lower) == 0 {
		return unix.Open(upper, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	return control.MountDisk(lower, upper, work)
}

// enter makes a disk this process's root, so that no name or link on it leads out.
func enter(disk []string) error {
	root, err := openDisk(disk)
	if err == nil {
		err = unix.Fchdir(root)
	}
	if err != nil {
		return err
	}
	return os.NewSyscallError("chroot", unix.Chroot("."))
}

func read(args []string, out io.Writer) error {
	split := slices.Index(args, ThenPaths)
	if err := enter(args[:split]); err != nil {
		return err
	}
	files := tar.NewWriter(out)
	for _, path := range args[split+1:] {
		err := filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			return addFile(files, name)
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return files.Close()
}

func addFile(files *tar.Writer, name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer control.CloseFiles(f)
	info, err := f.Stat()
	if err == nil {
		err = files.WriteHeader(&tar.Header{Name: name[1:], Mode: int64(info.Mode().Perm()), Size: info.Size()})
	}
	if err == nil {
		_, err = io.Copy(files, f)
	}
	return err
}
