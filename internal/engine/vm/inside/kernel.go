package inside

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/wire"
	"lull/internal/quiet"
)

const cgroupRoot = "/sys/fs/cgroup"

// inTurn stops at the first step that fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// mounting returns the step that makes dir, if need be, and mounts on it.
func mounting(source, dir, kind string, flags uintptr, options string) func() error {
	return func() error {
		_ = os.MkdirAll(dir, 0o755)
		if err := unix.Mount(source, dir, kind, flags, options); err != nil {
			return &os.PathError{Op: "mount", Path: dir, Err: err}
		}
		return nil
	}
}

func writing(path, value string) func() error {
	return func() error {
		fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_, err = unix.Write(fd, []byte(value))
			_ = unix.Close(fd)
		}
		if err != nil {
			return &os.PathError{Op: "write", Path: path, Err: err}
		}
		return nil
	}
}

func linking(target, name string) func() error {
	return func() error { return os.Symlink(target, name) }
}

const plain = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

func setUpKernel() error {
	return inTurn(
		mounting("devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, ""),
		mounting("proc", "/proc", "proc", plain, ""),
		mounting("sysfs", "/sys", "sysfs", plain, ""),
		mounting("cgroup2", cgroupRoot, "cgroup2", plain, ""),
		// What is mounted here later also reaches the guest's namespace.
		mounting("", "/", "", unix.MS_REC|unix.MS_SHARED, ""),
		// Memory is a limit on what is used, as on gVisor.
		writing("/proc/sys/vm/overcommit_memory", "1"),
		// A crash loses what has not reached the disk.
		writing("/proc/sys/vm/dirty_expire_centisecs", "300"),
		writing("/proc/sys/vm/dirty_writeback_centisecs", "200"),
		// What it would keep free for huge pages is more than it has beside the sandbox's own memory.
		writing("/proc/sys/vm/min_free_kbytes", "8192"),
		writing("/proc/sys/vm/oom_dump_tasks", "0"),
		writing("/proc/sys/fs/inotify/max_user_watches", "524288"),
		writing("/proc/sys/net/ipv4/ping_group_range", "0 2147483647"),
		// The gateway speaks only IPv4.
		writing("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1"),
		loadDrivers,
	)
}

func loadDrivers() error {
	drivers, err := os.ReadDir(wire.DriversPath)
	for _, driver := range drivers {
		module, err := os.ReadFile(filepath.Join(wire.DriversPath, driver.Name()))
		if err == nil {
			err = unix.InitModule(module, "")
		}
		if err != nil {
			return fmt.Errorf("load %s: %w", driver.Name(), err)
		}
	}
	return errors.Join(err, os.RemoveAll(wire.DriversPath))
}

// mountTools gives the kernel the modprobe that it runs when a program needs a module.
func mountTools(device string) error {
	return inTurn(mounting(device, "/usr", "ext4", unix.MS_RDONLY, ""), linking("usr/lib", "/lib"), linking("usr/lib64", "/lib64"), linking("usr/sbin", "/sbin"))
}

// openPort waits for the serial port, which the kernel finds in the background.
func openPort() (*os.File, error) {
	events, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(events) }()
	for _, err = unix.InotifyAddWatch(events, "/dev", unix.IN_CREATE); err == nil || errors.Is(err, unix.EINTR); _, err = unix.Read(events, make([]byte, 4096)) {
		if ports, _ := filepath.Glob("/dev/vport*p1"); len(ports) > 0 {
			return os.OpenFile(ports[0], os.O_RDWR, 0)
		}
	}
	return nil, os.NewSyscallError("inotify", err)
}

// quietPort wakes no other thread, which would double the cost of a request to the shared folder.
type quietPort struct{ file *os.File }

func (p quietPort) Read(data []byte) (int, error)  { return quiet.Read(p.file, data) }
func (p quietPort) Write(data []byte) (int, error) { return len(data), quiet.Write(p.file, data) }
