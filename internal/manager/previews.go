package manager

import (
	"fmt"
	"sync"

	"lull/api"
	"lull/internal/ports"
	"lull/internal/settings"
)

// previews is the one listener for every sandbox's preview addresses.
type previews struct {
	mu   sync.Mutex
	port int // 0 unless it listens
	stop func()
	err  error
}

// servePreviews listens at the port in the settings, choosing and keeping one if that is 0.
func (m *Manager) servePreviews() {
	p := &m.previews
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := m.Settings.Int(settings.PreviewPort)
	if p.port != 0 && p.port == wanted {
		return
	} else if p.port != 0 {
		p.stop()
	}
	chosen, stop, err := ports.ServePreviews(uint16(wanted), m.findPreview)
	if p.port, p.stop, p.err = int(chosen), stop, nil; err != nil {
		p.err = fmt.Errorf("cannot listen on port %d: %w", wanted, err)
	} else if wanted == 0 {
		p.err = m.Settings.Set(settings.PreviewPort, fmt.Sprint(chosen))
	}
}

func (m *Manager) findPreview(name string, port uint16) (*ports.Forward, error) {
	s, err := m.find(name)
	if err != nil {
		return nil, err
	}
	listed := m.recordOf(s).Ports
	s.forwards.mu.Lock()
	defer s.forwards.mu.Unlock()
	for _, p := range listed {
		if forward := s.forwards.open[p]; forward != nil && p.Guest == port {
			return forward, nil
		}
	}
	return nil, api.Errorf(api.CodeNotFound, "port %d of %s is not open", port, name).WithHint("lull port add %s %d", name, port)
}
