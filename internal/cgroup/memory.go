package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// MemoryBounds returns the groups whose memory limits bind every sandbox, the nearest first.
func MemoryBounds() []Group {

	return memoryBounds(ownGroups())
}

func memoryBounds(own string, mounts []*mountinfo.Info) (bounds []Group) {
	nearest := findParent(own, mounts)
	if nearest.Dirs[Memory] == "" {
		// Sandboxes then stay in this process's own group.
		for _, m := range memberships(own, mounts) {
			if m.controls(Memory) || m.v2() && nearest.Dirs[Memory] == "" {
				nearest = Group{V2: m.v2(), Dirs: map[string]string{Memory: m.dir}}
			}
		}
	}
	for dir := nearest.Dirs[Memory]; len(dir) > 1 && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.F_OK) == nil; dir = filepath.Dir(dir) {
		bounds = append(bounds, Group{V2: nearest.V2, Dirs: map[string]string{Memory: dir}})
	}
	return bounds
}

// MemoryLimit returns what the group may use before it is throttled or killed.
func (g Group) MemoryLimit() (bytes int64, limited bool) {
	files := []string{"memory.limit_in_bytes"}
	if g.V2 {
		files = []string{"memory.max", "memory.high"}
	}
	for _, file := range files {
		// For no limit, v2 has a word, and v1 nearly the largest number.
		if n, ok := g.memoryNumber(file); ok && n < 1<<62 && (!limited || n < bytes) {
			bytes, limited = n, true
		}
	}
	return bytes, limited
}

// MemoryCharged returns what the group and those under it use, with their file cache.
func (g Group) MemoryCharged() int64 {
	file := "memory.usage_in_bytes"
	if g.V2 {
		file = "memory.current"
	}
	bytes, _ := g.memoryNumber(file)
	return bytes
}

// MemoryReclaimable returns the part of that which the kernel can take back.
func (g Group) MemoryReclaimable() (bytes int64) {
	keys := []string{"total_active_file", "total_inactive_file"}
	if g.V2 {
		keys = []string{"active_file", "inactive_file", "slab_reclaimable"}
	}
	stat := words(g.Dirs[Memory], "memory.stat")
	for _, key := range keys {
		bytes += counter(stat, key)
	}
	return bytes
}

func (g Group) memoryNumber(file string) (int64, bool) {
	text, _ := os.ReadFile(filepath.Join(g.Dirs[Memory], file))
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return n, err == nil
}

// counter returns the number that follows key, or 0.
func counter(words []string, key string) (n int64) {
	if i := slices.Index(words, key); i >= 0 && i+1 < len(words) {
		n, _ = strconv.ParseInt(words[i+1], 10, 64)
	}
	return n
}
