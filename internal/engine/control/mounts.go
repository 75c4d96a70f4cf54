package control

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Mount returns a descriptor of a new mount that is attached nowhere. Each option is a key and
// a value, which is empty for a flag.
func Mount(kind string, attributes int, options ...string) (int, error) {
	fs, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("fsopen", err)
	}
	defer func() { _ = unix.Close(fs) }()
	for option := range slices.Chunk(options, 2) {
		if option[1] == "" {
			err = errors.Join(err, unix.FsconfigSetFlag(fs, option[0]))
		} else {
			err = errors.Join(err, unix.FsconfigSetString(fs, option[0], option[1]))
		}
	}
	if err == nil {
		err = unix.FsconfigCreate(fs)
	}
	if err != nil {
		return -1, os.NewSyscallError("fsconfig", err)
	}
	fd, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, attributes|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	return fd, os.NewSyscallError("fsmount", err)
}

// AttachVolumes puts the mounts that came with a request in their places, in this process's own
// mount namespace. It returns the request's other files.
func AttachVolumes(req Request, files []*os.File) (others []*os.File, err error) {
	if len(files) < len(req.Volumes) {
		return nil, errors.New("a volume is missing")
	}
	for i, point := range req.Volumes {
		err = errors.Join(err, unix.MoveMount(int(files[i].Fd()), "", unix.AT_FDCWD, point, unix.MOVE_MOUNT_F_EMPTY_PATH), files[i].Close())
	}
	return files[len(req.Volumes):], os.NewSyscallError("attach a volume", err)
}

// SyncFileSystem flushes the file system that holds dir.
func SyncFileSystem(dir int) error {
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		// The host removed the whole workspace.
		return nil
	} else if err == nil {
		err = unix.Syncfs(fd)
		_ = unix.Close(fd)
	}
	return os.NewSyscallError("syncfs", err)
}
