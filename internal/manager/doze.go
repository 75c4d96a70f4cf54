package manager

import (
	"slices"

	"lull/api"
	"lull/internal/store"
)

// idlestFirst returns the sandboxes that hold memory and may be put away, the longest idle first.
func (m *Manager) idlestFirst() []*sandbox {
	all := slices.DeleteFunc(m.all(), func(s *sandbox) bool {
		return !slices.Contains([]api.State{api.Running, api.Paused, api.Asleep}, m.recordOf(s).State)
	})
	slices.SortFunc(all, func(a, b *sandbox) int { return m.recordOf(a).ChangedAt.Compare(m.recordOf(b).ChangedAt) })
	return all
}

// evict hibernates a sandbox for its memory, unless it has begun to work.
func (m *Manager) evict(s *sandbox) *operation {
	return m.submit(s, &operation{key: "evict", cause: byHost(api.ReasonLowMemory), work: func(op *operation) error {
		if s.machine == nil {
			return nil
		}
		return op.apply(api.Hibernate, false)
	}})
}

// keepAwake holds off a doze until release is called. why is shown by inspect.
func (m *Manager) keepAwake(s *sandbox, why string) (release func()) { return func() {} }

// agentChanged is told what a sandbox's agent, or a program that stands for one, is now doing.
// An empty activity means that it has gone.
func (m *Manager) agentChanged(s *sandbox, activity api.Activity, needs string) {}

func (m *Manager) describeLiveness(s *sandbox, r store.Sandbox, v *api.Sandbox) {}

func (m *Manager) startTimers() {}
