package manager

import "lull/internal/store"

func (m *Manager) outOfDate(store.Image) string { return "" }
