package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"

	. "lull/internal/testkit"
)

// tree stands in for cgroupfs. The engine's suite uses the machine's real one.
func tree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, text := range files {
		OK(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		OK(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
	}
	return root
}

func show(g Group, root string) string { return strings.ReplaceAll(fmt.Sprint(g), root, "") }

func TestV1UsesThisProcessesOwnGroups(t *testing.T) {
	root := tree(t, map[string]string{"cpu,cpuacct/job/tasks": "", "memory/job/tasks": "", "unified/cgroup.procs": ""})
	group := findParent("3:cpu,cpuacct:/job\n2:memory:/box/job\n1:pids:/\n0::/\n", []*mountinfo.Info{
		{FSType: "cgroup", Root: "/", Mountpoint: root + "/cpu,cpuacct", VFSOptions: "rw,cpu,cpuacct"},
		{FSType: "cgroup", Root: "/box", Mountpoint: root + "/memory", VFSOptions: "rw,memory"},
		{FSType: "cgroup", Root: "/other", Mountpoint: root + "/memory", VFSOptions: "rw,pids"},
		{FSType: "cgroup2", Root: "/", Mountpoint: root + "/unified"},
	})
	Equal(t, show(group, root), "{false map[cpu:/cpu,cpuacct/job memory:/memory/job]}")
}

func TestV2UsesTheNearestGroupThatCanLimitMemory(t *testing.T) {
	root := tree(t, map[string]string{
		"slice/cgroup.procs": "", "slice/cgroup.type": "domain", "slice/cgroup.controllers": "cpu memory pids", "slice/cgroup.subtree_control": "memory pids",
		"slice/lull/cgroup.controllers": "memory pids", "slice/lull/cgroup.subtree_control": "",
		"slice/scope/cgroup.procs": "7", "slice/scope/cgroup.type": "domain", "slice/scope/cgroup.controllers": "memory pids", "slice/scope/cgroup.subtree_control": "",
	})
	mounts := []*mountinfo.Info{{FSType: "cgroup2", Root: "/", Mountpoint: root}}
	Equal(t, show(findParent("0::/slice/scope\n", mounts), root), "{true map[cpu:/slice/lull memory:/slice/lull pids:/slice/lull]}")
	Contains(t, string(Must(os.ReadFile(root+"/slice/cgroup.subtree_control"))), "+cpu")
	Equal(t, show(findParent("0::/elsewhere\n", mounts), root), "{false map[]}")
}

func TestLimitsAndOverrunsOfEachVersion(t *testing.T) {
	for _, version := range []struct {
		v2       bool
		counters string
		want     map[string]string
	}{
		{false, "memory.oom_control", map[string]string{"cpu.cfs_quota_us": "200000", "memory.limit_in_bytes": "4096", "pids.max": "9"}},
		{true, "memory.events", map[string]string{"cpu.max": "200000 100000", "memory.max": "4096", "memory.swap.max": "0", "pids.max": "9"}},
	} {
		files := map[string]string{version.counters: "oom 3\noom_kill 0\n"}
		for name := range version.want {
			files[name] = ""
		}
		dir := tree(t, files)
		group := Group{V2: version.v2, Dirs: map[string]string{CPU: dir, Memory: dir, Tasks: dir}}
		OK(t, group.Limit(Limits{CPUs: 2, MemoryBytes: 4096, Tasks: 9}))
		for name, want := range version.want {
			Equal(t, string(Must(os.ReadFile(filepath.Join(dir, name)))), want)
		}
		Equal(t, group.OutOfMemory(), false)
		OK(t, write(dir, version.counters, "oom 3\noom_kill 1\n"))
		Equal(t, group.OutOfMemory(), true)
	}
}

func TestMemoryBounds(t *testing.T) {
	root := tree(t, map[string]string{
		"v1/cgroup.procs": "", "v1/job/cgroup.procs": "",
		"v2/cgroup.procs": "", "v2/slice/cgroup.procs": "7", "v2/slice/cgroup.type": "domain",
	})
	mounts := []*mountinfo.Info{{FSType: "cgroup", Root: "/", Mountpoint: root + "/v1", VFSOptions: "memory"}, {FSType: "cgroup2", Root: "/", Mountpoint: root + "/v2"}}
	bounds := func(own string) string { return strings.ReplaceAll(fmt.Sprint(memoryBounds(own, mounts)), root, "") }
	Equal(t, bounds("4:memory:/job\n0::/slice\n"), "[{false map[memory:/v1/job]} {false map[memory:/v1]}]")
	Equal(t, bounds("0::/slice\n"), "[{true map[memory:/v2/slice]} {true map[memory:/v2]}]")
	Equal(t, bounds(""), "[]")
}
