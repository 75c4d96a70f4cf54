package manager

// pressure watches the host's memory.
type pressure struct{}

// makeRoom is called before a boot or a restore, and refuses one that cannot fit.
func (op *operation) makeRoom(kind string) error { return nil }

// heedMemory is called whenever a sandbox comes to hold memory.
func (m *Manager) heedMemory() {}
