package manager

import (
	"lull/api"
	"lull/internal/store"
)

// talk is one sandbox's side of its conversation.
type talk struct{}

func (m *Manager) describeAgent(s *sandbox, r store.Sandbox) *api.AgentStatus { return nil }
