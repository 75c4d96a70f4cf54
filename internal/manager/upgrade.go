package manager

import (
	"lull/api"
	"lull/internal/store"
)

// noteLaunched is called when a boot or a restore has left the machine running.
func (op *operation) noteLaunched(kind string) {}

func (m *Manager) describeUpgrade(r store.Sandbox) api.Upgrade { return api.Upgrade{} }
