package keepers

import (
	"slices"

	"lull/api"
	"lull/internal/build"
	"lull/internal/engine"
)

// Booted implements engine.Engine.
func (s *Site) Booted(id string) engine.Booted {
	if r := new(Run); ReadJSON(s.Path(runsDir, id), r) == nil {
		return engine.Booted{Build: r.Build, CPUs: r.CPUs, MemoryMiB: r.MemoryMiB}
	}
	var m Saved
	_ = ReadJSON(s.Path(DisksDir, id, MemoryDir, ManifestFile), &m)
	return engine.Booted{Build: m.Build, CPUs: m.CPUs, MemoryMiB: m.MemoryMiB}
}

// Newer implements engine.Engine.
func (s *Site) Newer(id string) (newer []string) {
	if known, ok := s.newer.Load(id); ok {
		return known.([]string)
	}
	own, other := s.Build.About(), s.Build.Sibling(id).About()
	differs := func(programs ...string) bool {
		return build.Newer(own.Version, other.Version) && slices.ContainsFunc(programs, func(p string) bool { return own.Sums[p] != other.Sums[p] })
	}
	if differs(build.Guest) {
		newer = append(newer, api.NewerGuest)
	}
	if differs(s.programs...) {
		newer = append(newer, api.NewerEngine)
	}
	s.newer.Store(id, newer)
	return newer
}
