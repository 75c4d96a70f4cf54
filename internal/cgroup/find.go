// Package cgroup limits a tree of host processes, on cgroup v1 or v2.
package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// FindParent returns the group under which this process can make others.
func FindParent() Group {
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
	v1, v2 := Group{Dirs: map[string]string{}}, Group{}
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
				v2 = findV2(m.Mountpoint, dir)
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
	return v2
}

// findV2 looks upward from dir, because a v2 group that holds processes, as this
// process's own does, cannot give its children a memory limit.
func findV2(root, dir string) Group {
	for ; ; dir = filepath.Dir(dir) {
		if writable(dir, "cgroup.procs") {
			if group := delegate(dir); group.Dirs[Memory] != "" {
				return group
			}
		}
		if dir == root {
			return Group{}
		}
	}
}

// delegate hands what controllers it can to dir's children.
func delegate(dir string) Group {
	group := Group{V2: true, Dirs: map[string]string{}}
	// Only the root of the hierarchy has no type, and it may hold processes.
	canEnable := len(words(dir, "cgroup.procs")) == 0 || len(words(dir, "cgroup.type")) == 0
	enabled := words(dir, "cgroup.subtree_control")
	for _, name := range controllers {
		if slices.Contains(enabled, name) ||
			canEnable && slices.Contains(words(dir, "cgroup.controllers"), name) && write(dir, "cgroup.subtree_control", "+"+name) == nil {
			group.Dirs[name] = dir
		}
	}
	return group
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }

func writable(dir, file string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, file), unix.W_OK) == nil
}

func words(dir, file string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Fields(string(text))
}
