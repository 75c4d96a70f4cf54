package inside

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/engine/mountpoints"
	"lull/internal/engine/vm/changes"
	"lull/internal/engine/vm/wire"
)

// Where the init has the disks.
const (
	rootDir  = "/sandbox"
	stateDir = "/state"
)

func findDisks() (map[string]string, error) {
	disks := map[string]string{}
	names, err := filepath.Glob("/sys/block/vd*")
	for _, name := range names {
		serial, err := os.ReadFile(name + "/serial")
		if err != nil {
			return nil, err
		}
		disks[string(serial)] = "/dev/" + filepath.Base(name)
	}
	return disks, err
}

func (m *machine) mountDisks(check bool) error {
	state := make(chan error, 1)
	go func() { state <- mountDisk(m.disks[wire.StateDisk], stateDir, check) }()
	if err := errors.Join(mountDisk(m.disks[wire.RootDisk], rootDir, check), <-state); err != nil {
		return err
	}
	root, err := unix.Open(rootDir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	mountpoints.Make(root)
	return unix.Close(root)
}

// mountDisk also checks a disk that cannot be mounted, or on which the kernel has noted damage.
func mountDisk(device, dir string, check bool) error {
	// What was never written reads as zeros already, and what is freed goes back to the host.
	mount := mounting(device, dir, "ext4", 0, "discard,noinit_itable,no_prefetch_block_bitmaps,errors=remount-ro")
	if !check && mount() == nil {
		if count, _ := os.ReadFile(fileSystemSetting(device, "errors_count")); string(count) == "0\n" {
			return nil
		} else if err := unix.Unmount(dir, 0); err != nil {
			return err
		}
	}
	return inTurn(func() error { return checkDisk(device) }, mount)
}

func fileSystemSetting(device, name string) string {
	return filepath.Join("/sys/fs/ext4", filepath.Base(device), name)
}

func checkDisk(device string) error {
	fmt.Fprintln(os.Stderr, "lull-init: checking the disk", device)
	pid, err := syscall.ForkExec("/usr/sbin/e2fsck", []string{"e2fsck", "-f", "-y", device}, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}})
	if err != nil {
		return os.NewSyscallError("e2fsck", err)
	}
	// Lower codes say that all is mended. With higher ones, a mount may still rescue files.
	if status := await(pid); !status.Exited() || status.ExitStatus() > 3 {
		complain(fmt.Errorf("e2fsck left damage on %s (status %#x)", device, status))
	}
	return nil
}

// export finds the image on the state disk.
func (m *machine) export() error {
	if err := m.mountDisks(false); err != nil {
		return err
	}
	tar := bufio.NewWriterSize(m.keeper.On(wire.Layer), 64<<10)
	return inTurn(func() error { return changes.Write(tar, stateDir, rootDir) }, tar.Flush)
}
