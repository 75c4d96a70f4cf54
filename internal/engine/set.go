package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"lull/api"
)

// Set is a store's engines. A call about a disk goes to the engine that has it.
type Set struct {
	// Layers is that of the last engine, which takes the others' disks into account.
	Layers
	names   []string
	engines []Engine
}

// Add adds an engine. The first runs builds, and answers for ids that have no disk. Each later
// one keeps its layers in the one before.
func (s *Set) Add(name string, e Engine) {
	s.names, s.engines, s.Layers = append(s.names, name), append(s.engines, e), e
}

// Names returns those of the engines, in order.
func (s *Set) Names() []string { return s.names }

// Named returns the engine of that name, or else the first.
func (s *Set) Named(name string) Engine { return s.engines[max(0, slices.Index(s.names, name))] }

// Of returns the engine that has the disk of that id, or else the first.
func (s *Set) Of(id string) Engine {
	for _, e := range s.engines[1:] {
		if e.HasDisk(id) {
			return e
		}
	}
	return s.engines[0]
}

// Check has every engine's checks.
func (s *Set) Check(ctx context.Context) (checks []api.Check) {
	for _, e := range s.engines {
		checks = append(checks, e.Check(ctx)...)
	}
	return checks
}

// DiskUsage is Engine.DiskUsage for disks of any engines.
func (s *Set) DiskUsage(ctx context.Context, ids []string) (map[string]int64, error) {
	byEngine, sizes := map[Engine][]string{}, map[string]int64{}
	for _, id := range ids {
		e := s.Of(id)
		byEngine[e] = append(byEngine[e], id)
	}
	for e, ids := range byEngine {
		some, err := e.DiskUsage(ctx, ids)
		if err != nil {
			return nil, err
		}
		maps.Copy(sizes, some)
	}
	return sizes, nil
}

// Tidy is Engine.Tidy for them all.
func (s *Set) Tidy(ctx context.Context) (builds []string, err error) {
	for _, e := range s.engines {
		needed, tidyErr := e.Tidy(ctx)
		builds, err = append(builds, needed...), errors.Join(err, tidyErr)
	}
	return builds, err
}
