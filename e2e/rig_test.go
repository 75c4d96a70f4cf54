package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/client"
	"lull/internal/cgroup"
	"lull/internal/durable"
	"lull/internal/home"
	"lull/internal/launch"
	. "lull/internal/testkit"
)

// rig is a world for faults. Its store has a file system of its own, and its hosts a cgroup.
type rig struct {
	*world
	group cgroup.Group
	// power is held to start a host, and through a power cut.
	power sync.Mutex
	// unpowered are the cgroups that a real power cut would have taken.
	unpowered []cgroup.Group
}

func newRig(t *testing.T, mib int) *rig {
	r := new(rig)
	// On cgroup v2 all hosts share a parent, wherever they run.
	if parent := cgroup.Parent()(); !parent.V2 {
		r.group = parent.Child("faults-" + rand.Text())
		t.Cleanup(func() { _ = r.group.Remove() })
		OK(t, r.group.Make())
	}
	r.world = onOwnFileSystem(t, mib+subject.machineMiB, "mkfs.ext4 -q -m 0 -E lazy_itable_init=1,lazy_journal_init=1")
	r.lull("host", "stop")
	OK(t, durable.SyncAll(r.home))
	r.ctx, r.api = t.Context(), client.New(client.Options{Dial: r.dial})
	return r
}

// dial starts a host if there is none, as any command would.
func (r *rig) dial(ctx context.Context) (net.Conn, error) {
	r.power.Lock()
	defer r.power.Unlock()
	existing := launch.Launcher{Home: home.Home(r.home)}.Existing
	if conn, err := existing(ctx); err == nil {
		return conn, nil
	}
	var output strings.Builder
	start := r.command("host", "start")
	start.Stderr = &output
	err := r.group.Start(start.SysProcAttr, start.Start)
	if err == nil {
		err = start.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("start a host: %w: %s", err, &output)
	}
	return existing(ctx)
}

// killAll does not wait.
func killAll(processes []process) {
	for _, p := range processes {
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
	}
}

// cutPower kills every process, and drops every write that has not reached the store's disk.
func (r *rig) cutPower(host int) {
	// EXT4_IOC_SHUTDOWN, with EXT4_GOING_FLAGS_NOLOGFLUSH.
	const shutDown, flushNothing = 0x8004587d, 2
	// The host must see no error to report, and a keeper's end would sync the disk.
	_ = syscall.Kill(host, syscall.SIGKILL)
	for _, path := range Must(filepath.Glob(filepath.Join(r.dir, inStore("runs/*")))) {
		var run struct{ Cgroup cgroup.Group }
		if data, _ := os.ReadFile(path); json.Unmarshal(data, &run) == nil {
			r.unpowered = append(r.unpowered, run.Cgroup)
		}
	}
	top := Must(os.Open(r.home))
	defer func() { _ = top.Close() }()
	if err := unix.IoctlSetPointerInt(int(top.Fd()), shutDown, flushNothing); err != nil {
		r.Error("shut the file system down:", err)
	}
	killAll(r.processes())
}

// restorePower mounts the store again, which replays its journal.
func (r *rig) restorePower() {
	r.api.Close()
	r.eventually("the store is free", func() bool {
		killAll(r.processes())
		r.unpowered = slices.DeleteFunc(r.unpowered, func(g cgroup.Group) bool { return g.Remove() == nil })
		return len(r.processes())+len(r.unpowered) == 0 && syscall.Unmount(r.home, 0) == nil
	})
	// The old mount may outlast the last process that had it.
	r.eventually("the store is mounted", func() bool {
		mount := exec.Command("sh", "-c", "mount -o loop disk store && { touch store || ! umount store; }")
		mount.Dir = r.dir
		return mount.Run() == nil
	})
}

// keeperOf returns the pid of a sandbox's keeper, or 0.
func (r *rig) keeperOf(id string) int {
	f, err := os.Open(filepath.Join(r.home, subject.name, "disks", id, "keeper.lock"))
	if err != nil {
		return 0
	}
	defer func() { _ = f.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}

func (r *rig) hostPID() int {
	status, err := r.api.Status(r.ctx)
	OK(r, err)
	return status.PID
}

// removeAll removes every sandbox by force, and checks its history.
func (r *rig) removeAll() {
	all, err := r.api.List(r.ctx, true)
	OK(r, err)
	for _, s := range all {
		removed, err := r.api.Remove(r.ctx, s.ID, true)
		OK(r, err)
		Equal(r, removed.State, api.Deleted)
		r.checkHistory(s.ID)
	}
	_, err = r.api.Prune(r.ctx, 0)
	OK(r, err)
}

// leftovers lists what a store with no sandboxes should not have.
func (r *rig) leftovers(host int) (left []string) {
	for _, p := range r.processes() {
		if p.pid != host {
			left = append(left, fmt.Sprint("process ", p))
		}
	}
	parents := r.group.Dirs
	if parents == nil {
		parents = cgroup.Parent()().Dirs
	}
	for _, parent := range slices.Sorted(maps.Values(parents)) {
		left = append(left, Must(filepath.Glob(parent+"/lull-*"))...)
	}
	for line := range strings.Lines(string(Must(os.ReadFile(fmt.Sprint("/proc/", host, "/mountinfo"))))) {
		if strings.Contains(line, r.home+"/") {
			left = append(left, "mount "+line)
		}
	}
	for _, pattern := range words("store/*/disks/* store/*/runs/* store/*/trash/* store/consoles/* store/processes/* store/network/* store/baselines/* store/forking/* lull-workspaces/.sb_*") {
		left = append(left, Must(fs.Glob(os.DirFS(r.dir), pattern))...)
	}
	return left
}

func (r *rig) awaitNoLeftovers(host int) {
	r.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			r.Log("left over:", left)
		}
	}()
	r.eventually("nothing is left over", func() bool {
		left = r.leftovers(host)
		return len(left) == 0
	})
}
