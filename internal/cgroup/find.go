// Package cgroup limits a tree of host processes, on cgroup v1 or v2.
package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// The controllers that Lull uses.
const (
	CPU    = "cpu"
	Memory = "memory"
	Tasks  = "pids"
)

var controllers = []string{CPU, Memory, Tasks}

// Group is one cgroup. The zero Group limits nothing, and is safe to use.
type Group struct {
	V2 bool `json:"v2"`
	// Dirs is the folder for each controller that this user can set.
	Dirs map[string]string `json:"dirs"`
}

// Parent returns a function that gives the group under which this process can
// make others. It looks again if somebody has removed that group.
func Parent() func() Group {
	var mu sync.Mutex
	var found *Group
	return func() Group {
		mu.Lock()
		defer mu.Unlock()
		if found == nil || slices.ContainsFunc(found.distinctDirs(), func(dir string) bool { return unix.Access(dir, unix.F_OK) != nil }) {
			found = new(findParent(ownGroups()))
		}
		return *found
	}
}

// ownGroups returns this process's list of its groups, and where groups are mounted. What
// cannot be read is empty.
func ownGroups() (string, []*mountinfo.Info) {
	own, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	return string(own), mounts
}

// membership is where a line of that list would be in one mount.
type membership struct {
	mount            *mountinfo.Info
	controllers, dir string
}

func (m membership) v2() bool { return m.mount.FSType == "cgroup2" && m.controllers == "" }

// controls is for v1.
func (m membership) controls(name string) bool {
	return listed(m.controllers, name) && listed(m.mount.VFSOptions, name)
}

func memberships(own string, mounts []*mountinfo.Info) (all []membership) {
	for line := range strings.Lines(own) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		for _, m := range mounts {
			if below, err := filepath.Rel(m.Root, fields[2]); err == nil && filepath.IsLocal(below) {
				all = append(all, membership{m, fields[1], filepath.Join(m.Mountpoint, below)})
			}
		}
	}
	return all
}

func findParent(own string, mounts []*mountinfo.Info) Group {
	v1, v2 := Group{Dirs: map[string]string{}}, func() Group { return Group{} }
	for _, m := range memberships(own, mounts) {
		if m.v2() {
			v2 = func() Group { return findV2(m.mount.Mountpoint, m.dir) }
		}
		for _, name := range controllers {
			if m.controls(name) && writable(m.dir, "tasks") {
				v1.Dirs[name] = m.dir
			}
		}
	}
	if len(v1.Dirs) > 0 {
		return v1
	}
	return v2()
}

// findV2 looks upward from dir, because a v2 group that holds processes, as this
// process's own does, cannot give its children a memory limit.
//
// There it makes one group to hold all others. systemd takes controllers back from
// the groups that it manages, unless a child has passed them on, as this one does.
func findV2(root, dir string) Group {
	for !writable(dir, "cgroup.procs") || !delegate(root, dir, Memory) {
		if dir == root {
			return Group{}
		}
		dir = filepath.Dir(dir)
	}
	dir = filepath.Join(dir, "lull")
	// If it was not there and is not now, no controller can be delegated.
	_ = os.Mkdir(dir, 0o755)
	group := Group{V2: true, Dirs: map[string]string{}}
	for _, name := range controllers {
		if delegate(root, dir, name) {
			group.Dirs[name] = dir
		}
	}
	group.V2 = len(group.Dirs) > 0
	return group
}

// delegate hands a controller to dir's children, getting it from above if need be.
func delegate(root, dir, name string) bool {
	if slices.Contains(words(dir, "cgroup.subtree_control"), name) {
		return true
	}
	// Only the root of the hierarchy has no type, and it may hold processes.
	if len(words(dir, "cgroup.procs")) > 0 && len(words(dir, "cgroup.type")) > 0 {
		return false
	}
	available := slices.Contains(words(dir, "cgroup.controllers"), name) || dir != root && delegate(root, filepath.Dir(dir), name)
	return available && write(dir, "cgroup.subtree_control", "+"+name) == nil
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }

func writable(dir, file string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, file), unix.W_OK) == nil
}

func words(dir, file string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Fields(string(text))
}
