package manager

import (
	"log/slog"

	"lull/internal/agent"
	"lull/internal/link"
	"lull/internal/settings"
	"lull/internal/store"
)

func (m *Manager) agentsHost() agent.Host {
	return agent.Host{Store: string(m.Home), Exposed: m.exposed.Holds}
}

func (m *Manager) carry(a agent.Agent) (files []link.AgentFile, skipped []string) {
	return a.Carry(m.Settings.Text(settings.AgentFiles(a.Name)), m.agentsHost())
}

// agentFiles returns what tells a sandbox's agent where it is, and what it gets of its user's.
func (m *Manager) agentFiles(r store.Sandbox, setup *link.Setup) []link.AgentFile {
	a, known := m.agentOf(r)
	if !known {
		return nil
	}
	carried, skipped := m.carry(a)
	secrets, _ := m.vault.Granted(r.ID)
	files, err := a.Render(agent.Facts{
		Name: r.Name, CPUs: r.CPUs, MemoryMiB: r.MemoryMiB, Shared: r.Workspace != "", Local: r.Local,
		Zone: setup.Fittings.Zone, Sudo: setup.Fittings.Sudo, Prompts: m.Settings.Bool(settings.AgentPrompts),
		Network: m.describeNetwork(r), Secrets: secrets, Skipped: skipped, Env: setup.Env,
	})
	if err != nil {
		slog.Warn("tell an agent where it is", "sandbox", r.Name, "error", err)
		return nil
	}
	return append(append(files, m.agentsHost().GitIdentity()), carried...)
}

// networkChanged applies a sandbox's new rules, and tells its agent of them.
func (m *Manager) networkChanged(s *sandbox) {
	if m.imageOf(m.recordOf(s)).Agent != nil {
		m.accessChanged(s)
	} else {
		m.rewire(s)
	}
}
