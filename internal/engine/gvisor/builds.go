package gvisor

import (
	"slices"

	"lull/api"
	"lull/internal/build"
	"lull/internal/engine"
)

// Booted implements engine.Engine.
func (e *Engine) Booted(id string) engine.Booted {
	if r := new(run); readJSON(e.path(runsDir, id), r) == nil {
		return engine.Booted{Build: r.Build, CPUs: r.CPUs, MemoryMiB: r.MemoryMiB}
	}
	var m memoryManifest
	_ = readJSON(e.path(disksDir, id, memoryDir, manifestFile), &m)
	return engine.Booted{Build: m.Build, CPUs: m.CPUs, MemoryMiB: m.MemoryMiB}
}

// Newer implements engine.Engine.
func (e *Engine) Newer(id string) (newer []string) {
	if known, ok := e.newer.Load(id); ok {
		return known.([]string)
	}
	own, other := e.build.About(), e.build.Sibling(id).About()
	differs := func(programs ...string) bool {
		return build.Newer(own.Version, other.Version) && slices.ContainsFunc(programs, func(p string) bool { return own.Sums[p] != other.Sums[p] })
	}
	if differs(build.Guest) {
		newer = append(newer, api.NewerGuest)
	}
	if differs(build.Keeper, build.Sentry) {
		newer = append(newer, api.NewerEngine)
	}
	e.newer.Store(id, newer)
	return newer
}
