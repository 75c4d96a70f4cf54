package cgroup

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const cpuPeriodMicros = 100_000

// Limits is the most that a group's processes may use together.
type Limits struct {
	CPUs        int
	MemoryBytes int64
	Tasks       int
}

// Child names a group under g, without making it.
func (g Group) Child(name string) Group {
	child := Group{V2: g.V2, Dirs: map[string]string{}}
	for controller, dir := range g.Dirs {
		child.Dirs[controller] = filepath.Join(dir, name)
	}
	return child
}

func (g Group) distinctDirs() []string { return slices.Compact(slices.Sorted(maps.Values(g.Dirs))) }

// Make makes the group.
func (g Group) Make() error {
	for _, dir := range g.distinctDirs() {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// Remove removes the group. It fails while the group holds a process.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g.distinctDirs() {
		if err := unix.Rmdir(dir); err != nil && !errors.Is(err, unix.ENOENT) {
			errs = append(errs, &os.PathError{Op: "rmdir", Path: dir, Err: err})
		}
	}
	return errors.Join(errs...)
}

// Limit sets each limit for which the group has a controller.
func (g Group) Limit(l Limits) error {
	quota, memory := strconv.Itoa(l.CPUs*cpuPeriodMicros), strconv.FormatInt(l.MemoryBytes, 10)
	type control struct {
		controller, file, value string
		tolerate                error
	}
	controls := []control{
		// v1 refuses a quota above the parent's, which then is the tighter limit.
		{CPU, "cpu.cfs_quota_us", quota, unix.EINVAL},
		{Memory, "memory.limit_in_bytes", memory, nil},
		{Memory, "memory.memsw.limit_in_bytes", memory, os.ErrNotExist},
	}
	if g.V2 {
		controls = []control{
			{CPU, "cpu.max", fmt.Sprint(quota, " ", cpuPeriodMicros), nil},
			{Memory, "memory.max", memory, nil},
			{Memory, "memory.swap.max", "0", os.ErrNotExist},
		}
	}
	for _, c := range append(controls, control{Tasks, "pids.max", strconv.Itoa(l.Tasks), nil}) {
		if dir, ok := g.Dirs[c.controller]; ok {
			if err := write(dir, c.file, c.value); err != nil && !errors.Is(err, c.tolerate) {
				return err
			}
		}
	}
	return nil
}

// Start calls fork, which must start one process with attr, so that the process
// begins its life in the group. Moving a process in later would stall the caller
// for a kernel grace period.
func (g Group) Start(attr *syscall.SysProcAttr, fork func() error) (err error) {
	dirs := g.distinctDirs()
	if g.V2 {
		dir, err := os.Open(dirs[0])
		if err != nil {
			return err
		}
		defer func() { _ = dir.Close() }()
		attr.UseCgroupFD, attr.CgroupFD = true, int(dir.Fd())
		return fork()
	}
	// On v1 a child inherits from the thread that forks it, and a thread can move
	// itself cheaply. The parent of each folder is this process's own group.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for _, dir := range dirs {
		if err := write(dir, "tasks", "0"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, write(filepath.Dir(dir), "tasks", "0")) }()
	}
	return fork()
}

// OutOfMemory reports whether the kernel killed a process of the group for memory.
func (g Group) OutOfMemory() bool {
	dir, ok := g.Dirs[Memory]
	if !ok {
		return false
	}
	file := "memory.oom_control"
	if g.V2 {
		file = "memory.events"
	}
	return counter(words(dir, file), "oom_kill") > 0
}

func write(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}
