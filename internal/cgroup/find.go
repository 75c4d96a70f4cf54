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
			found = new(findOwnParent())
		}
		return *found
	}
}

func findOwnParent() Group {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Group{}
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return Group{}
	}
	return findParent(string(own), mounts)
}

func findParent(own string, mounts []*mountinfo.Info) Group {
	v1, v2 := Group{Dirs: map[string]string{}}, func() Group { return Group{} }
	for line := range strings.Lines(own) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		for _, m := range mounts {
			below, err := filepath.Rel(m.Root, fields[2])
			if err != nil || !filepath.IsLocal(below) {
				continue
			}
			dir := filepath.Join(m.Mountpoint, below)
			if m.FSType == "cgroup2" && fields[1] == "" {
				v2 = func() Group { return findV2(m.Mountpoint, dir) }
			}
			for _, name := range controllers {
				if listed(fields[1], name) && listed(m.VFSOptions, name) && writable(dir, "tasks") {
					v1.Dirs[name] = dir
				}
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
