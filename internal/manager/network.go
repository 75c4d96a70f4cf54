package manager

// rewire is told that a sandbox's credentials, or their hosts, have changed.
func (m *Manager) rewire(s *sandbox) {}
