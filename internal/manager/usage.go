package manager

import (
	"lull/api"
	"lull/internal/store"
)

type ledger struct{}

// account is told each transition before it is written, with the record as it was and as it will be.
func (m *Manager) account(before store.Sandbox, after *store.Sandbox, t api.Transition) {}
