package gvisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/engine/control"
	"lull/internal/units"
)

// A disk with a limit keeps its writable layer in a volume: a file of that size, which holds
// an ext4 file system. The host mounts it nowhere, and passes the mount on to whoever needs it.
const (
	volumeFile  = "volume"
	volumeDir   = "mounted"
	loopControl = "/dev/loop-control"
)

// findFormatter returns mkfs.ext4, or says why this host cannot make volumes.
var findFormatter = sync.OnceValues(func() (string, error) {
	if os.Geteuid() != 0 {
		return "", errors.New("only root can mount a disk of a set size")
	}
	f, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return "", errors.New("this machine has no loop devices")
	}
	_ = f.Close()
	for _, name := range []string{"mkfs.ext4", "/sbin/mkfs.ext4"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("mkfs.ext4, from e2fsprogs, is not installed")
})

// makeVolume returns a new volume, mounted.
func (e *Engine) makeVolume(ctx context.Context, d disk) (*os.File, error) {
	formatter, err := findFormatter()
	if err != nil {
		return nil, err
	}
	file := e.Path(d.dir, volumeFile)
	if err := errors.Join(os.Mkdir(e.Path(d.files()), 0o700), os.WriteFile(file, nil, 0o600)); err != nil {
		return nil, err
	}
	if err := e.reserve(d); err != nil {
		return nil, err
	}
	// Source trees have many small files. What is never written reads as zeros already.
	format := exec.CommandContext(ctx, formatter, "-q", "-F", "-m", "0", "-b", "4096", "-i", "8192", "-I", "256", "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1", file)
	if output, err := format.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("mkfs.ext4: %w: %s", err, bytes.TrimSpace(output))
	}
	if err := e.reserve(d); err != nil {
		return nil, err
	}
	return e.mountVolume(d)
}

// reserve takes all the room that a volume may use. Were the store to fill up under one,
// writes that the guest had been told were done would be lost.
func (e *Engine) reserve(d disk) error {
	f, err := os.OpenFile(e.Path(d.dir, volumeFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer control.CloseFiles(f)
	size := int64(d.LimitMiB) << 20
	var st unix.Stat_t
	var fs unix.Statfs_t
	if err := errors.Join(unix.Fstat(int(f.Fd()), &st), unix.Fstatfs(int(f.Fd()), &fs)); err != nil {
		return err
	}
	// A try that fails would fill the store for a moment.
	if free := int64(fs.Bavail) * fs.Bsize; size-st.Blocks*512 > free {
		return api.Errorf(api.CodeNoSpace, "a disk of %s is reserved whole, and the store has %s free", units.FormatBytes(size), units.FormatBytes(free)).
			WithHint("free some space, or choose a smaller one with: lull set NAME --disk SIZE")
	}
	return os.NewSyscallError("fallocate", unix.Fallocate(int(f.Fd()), 0, 0, size))
}

// trimVolume gives back the room that a volume does not use.
func (e *Engine) trimVolume(d disk) error {
	mount, err := e.mountVolume(d)
	if err != nil {
		return err
	}
	defer control.CloseFiles(mount)
	top, err := unix.Openat(int(mount.Fd()), ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(top) }()
	const trim = 0xc0185879 // FITRIM
	whole := struct{ start, length, least uint64 }{length: math.MaxUint64}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(top), trim, uintptr(unsafe.Pointer(&whole))); errno != 0 {
		return errno
	}
	return nil
}

// mountVolume returns a mount that is attached nowhere. The loop device goes with the last one.
func (e *Engine) mountVolume(d disk) (*os.File, error) {
	if _, err := findFormatter(); err != nil {
		return nil, api.Errorf(api.CodeUnsupported, "its disk has a limit, and %v", err).WithHint("use the store as the user who set the limit")
	}
	device, err := openLoop(e.Path(d.dir, volumeFile))
	if err != nil {
		return nil, fmt.Errorf("attach the disk to a loop device: %w", err)
	}
	defer control.CloseFiles(device)
	fd, err := control.Mount("ext4", 0, "source", device.Name(), "noinit_itable", "")
	if err != nil {
		return nil, fmt.Errorf("mount the disk: %w", err)
	}
	return os.NewFile(uintptr(fd), volumeFile), nil
}

// attaching is held from locking a volume until its loop device exists.
var attaching sync.Mutex

// openLoop returns a volume's only loop device: with two, each mount would ruin the other.
// The device keeps the file open, and so its lock.
func openLoop(path string) (*os.File, error) {
	attaching.Lock()
	defer attaching.Unlock()
	volume, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.CloseFiles(volume)
	if unix.Flock(int(volume.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		if device := findLoop(volume); device != nil {
			return device, nil
		}
		// The device is on its way out.
		if err := awaitLock(volume); err != nil {
			return nil, err
		}
	}
	loops, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.CloseFiles(loops)
	for {
		n, err := unix.IoctlRetInt(int(loops.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		device, err := os.OpenFile(fmt.Sprint("/dev/loop", n), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		config := unix.LoopConfig{Fd: uint32(volume.Fd()), Size: 4096, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO}}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			return device, nil
		}
		// Another program may have taken it first.
		if _ = device.Close(); !errors.Is(err, unix.EBUSY) {
			return nil, err
		}
	}
}

func awaitLock(f *os.File) error {
	locked, fd := make(chan error, 1), int(f.Fd())
	go func() { locked <- unix.Flock(fd, unix.LOCK_EX) }()
	select {
	case err := <-locked:
		return err
	case <-time.After(30 * time.Second):
		return fmt.Errorf("another program has locked %s", f.Name())
	}
}

func findLoop(volume *os.File) *os.File {
	var st unix.Stat_t
	_ = unix.Fstat(int(volume.Fd()), &st)
	attached, _ := filepath.Glob("/sys/block/loop*/loop")
	for _, dir := range attached {
		device, err := os.OpenFile("/dev/"+filepath.Base(filepath.Dir(dir)), os.O_RDWR, 0)
		if err != nil {
			continue
		}
		if info, err := unix.IoctlLoopGetStatus64(int(device.Fd())); err == nil && info.Device == st.Dev && info.Inode == st.Ino {
			return device
		}
		_ = device.Close()
	}
	return nil
}
