package inside

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"unsafe"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/wire"
	"lull/internal/link"
)

const (
	// guestProgram is under /dev, which is in memory, so that nothing the guest does to its disk
	// can take it away.
	guestProgram = "/dev/lull-guest"
	enterMark    = "LULL_ENTER"
	stepsFD      = 3
	stepDone     = "done"
)

// Enter does nothing unless the init started this process. Then it waits for the root disk, and
// makes that its root.
func Enter() error {
	if os.Getpid() != 1 || os.Getenv(enterMark) == "" {
		return nil
	}
	steps := os.NewFile(stepsFD, "steps")
	defer func() { _ = steps.Close() }()
	reporting := func(step func() error) func() error {
		return func() error {
			said, err := stepDone, step()
			if err != nil {
				said = err.Error()
			}
			_, _ = steps.WriteString(said)
			return err
		}
	}
	return inTurn(reporting(prepare), func() error { _, err := steps.Read(make([]byte, len(stepDone))); return err }, reporting(takeRoot),
		func() error { return offerWatches(steps) })
}

// prepare does all that needs no disk.
func prepare() error {
	return inTurn(
		mounting("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""),
		func() error { return errors.Join(os.Mkdir(ownGroup, 0o755), os.Mkdir(commandsGroup, 0o755)) },
		// Only a group with no process of its own can share out memory.
		writing(ownGroup+"/cgroup.procs", "0"),
		writing(sandboxGroup+"/cgroup.subtree_control", controllers),
		func() error { return unix.Unmount(cgroupRoot, 0) },
		func() error { return unix.Unmount("/proc", 0) },
		mounting("proc", "/proc", "proc", plain, ""),
		mounting("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"),
		mounting("shm", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, ""),
		linking("/proc/self/fd", "/dev/fd"), linking("/proc/self/fd/0", "/dev/stdin"), linking("/proc/self/fd/1", "/dev/stdout"), linking("/proc/self/fd/2", "/dev/stderr"),
		func() error { return os.WriteFile(guestProgram, nil, 0o555) },
		mounting(wire.InitPath, guestProgram, "", unix.MS_BIND, ""),
		mounting("", guestProgram, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""),
		func() error { return unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20}) },
		makeDevices,
		catchReservedSignals,
	)
}

// doNothing needs neither a stack nor Go's runtime, and so can handle a signal.
//
//go:nosplit
func doNothing() {}

// catchReservedSignals catches the two that Go leaves to the C library. Linux lets such a signal end
// even PID 1, if its first thread is handling another. Were they ignored, commands would inherit that.
func catchReservedSignals() error {
	const maskSize = 8
	var action [4]uintptr
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGUSR1), 0, uintptr(unsafe.Pointer(&action)), maskSize, 0, 0)
	action[0] = reflect.ValueOf(doNothing).Pointer()
	for _, signal := range []uintptr{32, 34} {
		if errno == 0 {
			_, _, errno = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
		}
	}
	if errno != 0 {
		return os.NewSyscallError("sigaction", errno)
	}
	return nil
}

// takeRoot moves the disk's mount over the root, as container runtimes need, rather than only
// changing to it.
func takeRoot() error {
	state, err := unix.Open(stateDir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(state) }()
	showModules := findModules()
	moving := func(dir string) func() error { return mounting(dir, rootDir+dir, "", unix.MS_MOVE, "") }
	if err := inTurn(moving("/dev"), moving("/proc"), moving("/sys"),
		func() error { return os.Chdir(rootDir) }, mounting(".", "/", "", unix.MS_MOVE, ""), func() error { return unix.Chroot(".") },
	); err != nil {
		return err
	}
	// A boot must not fail for what a program has put in this folder's way.
	if err = os.MkdirAll(link.StateDisk, 0o755); err == nil {
		err = unix.MoveMount(state, "", unix.AT_FDCWD, link.StateDisk, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
	}
	if err != nil {
		complain(fmt.Errorf("mount the state disk: %w", err))
	}
	if err := errors.Join(mountRun(), showModules()); err != nil {
		complain(err)
	}
	return nil
}
