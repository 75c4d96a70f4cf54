package inside

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file does what programs such as dockerd expect of udev and systemd.

// makeDevices makes those whose driver loads only when they are opened.
func makeDevices() error {
	const miscellaneous = 10
	making := func(name string, mode os.FileMode, minor uint32) error {
		if err := unix.Mknod(name, unix.S_IFCHR, int(unix.Mkdev(miscellaneous, minor))); err != nil && !errors.Is(err, unix.EEXIST) {
			return &os.PathError{Op: "mknod", Path: name, Err: err}
		}
		return os.Chmod(name, mode)
	}
	return errors.Join(os.MkdirAll("/dev/net", 0o755),
		making("/dev/net/tun", 0o666, 200), making("/dev/fuse", 0o666, 229), making("/dev/loop-control", 0o660, 237))
}

// mountRun puts /run in memory, so that no boot finds an earlier one's pid files. It has the
// folders of the disk's own, which packages make for their servers.
func mountRun() error {
	const run = "/run"
	if info, err := os.Lstat(run); err != nil || !info.IsDir() {
		return nil //nolint:nilerr // The image has none.
	}
	disk, err := os.OpenRoot(run)
	if err != nil {
		return err
	}
	defer func() { _ = disk.Close() }()
	if err := unix.Mount("run", run, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return &os.PathError{Op: "mount", Path: run, Err: err}
	}
	return fs.WalkDir(disk.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		name, owner := path.Join(run, name), info.Sys().(*syscall.Stat_t)
		return errors.Join(os.MkdirAll(name, 0), os.Chown(name, int(owner.Uid), int(owner.Gid)), os.Chmod(name, info.Mode()))
	})
}

// findModules is called before the root changes. The step that it returns, called after, shows the
// kernel's modules to an image that has modprobe. No other image gets a folder for them.
func findModules() (show func() error) {
	var system unix.Utsname
	_ = unix.Uname(&system)
	dir := "/lib/modules/" + unix.ByteSliceToString(system.Release[:])
	tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	return func() error {
		if err != nil {
			return &os.PathError{Op: "open_tree", Path: dir, Err: err}
		}
		defer func() { _ = unix.Close(tree) }()
		if unix.Access("/sbin/modprobe", unix.X_OK) != nil {
			return nil //nolint:nilerr // It has no use for them.
		}
		return inTurn(func() error { return os.MkdirAll(dir, 0o755) },
			func() error { return unix.MoveMount(tree, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH) })
	}
}
