package manager

import (
	"context"
	"slices"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/policy"
	"lull/internal/store"
)

// Set changes a sandbox's settings, and says when each change applies.
func (m *Manager) Set(ctx context.Context, ref string, req api.SetRequest, actor string) (api.SetResult, error) {
	if err := checkChanges(req); err != nil {
		return api.SetResult{}, err
	}
	sandbox, err := m.perform(ctx, ref, &operation{cause: byUser("set", actor), work: func(op *operation) error {
		r := op.current()
		if r.State == api.Deleted {
			return lifecycle.Refusal("set", r.Name, r.State)
		}
		if err := cleanLocalChange(&req, r); err != nil {
			return err
		}
		if err := m.change(op.sandbox, r.Name, req); err != nil {
			return err
		}
		m.retime(op.sandbox)
		if req.Name != nil || req.Network != nil {
			m.rewire(op.sandbox)
		}
		if (req.Name != nil || req.Network != nil) && r.State == api.Running && op.sandbox.session != nil {
			// A guest that does not hear this learns it when it next wakes.
			op.limit(settleTimeout, func() { _ = op.setUp() })
		}
		if req.SSHAgent != nil {
			return op.changeAgent()
		}
		return nil
	}})
	result := api.SetResult{Sandbox: sandbox, Applies: map[string]api.When{}}
	note := func(given bool, field string, when api.When) {
		if given {
			result.Applies[field] = when
		}
	}
	note(req.Name != nil, "name", api.Now)
	note(req.Idle != nil, "idle", api.Now)
	note(req.ShutdownAfter != nil, "shutdown_after", api.Now)
	note(req.WakeAt != nil, "wake_at", api.Now)
	note(req.Network != nil, "network", api.Now)
	note(req.SSHAgent != nil, "ssh_agent", api.Now)
	note(req.CPUs != nil, "cpus", api.NextStart)
	note(req.MemoryMiB != nil, "memory_mib", api.NextStart)
	note(req.Local != nil, "local", api.NextStart)
	if note(req.DiskMiB != nil, "disk_mib", api.NextStart); !m.Engines.Named(result.Sandbox.Engine).Limits().Disk {
		note(req.DiskMiB != nil, "disk_mib", api.RecordedOnly)
	}
	return result, err
}

func (m *Manager) change(s *sandbox, name string, req api.SetRequest) error {
	m.naming.Lock()
	defer m.naming.Unlock()
	if req.Name != nil && *req.Name != name {
		if err := m.checkNameFree(*req.Name); err != nil {
			return err
		}
	}
	s.wiring.Lock()
	defer s.wiring.Unlock()
	if err := m.update(s, func(r *store.Sandbox) { applyChanges(r, req) }); err != nil {
		return explain("change "+name, err, "lull doctor")
	}
	return nil
}

func applyChanges(r *store.Sandbox, req api.SetRequest) {
	assign(&r.Name, req.Name)
	assign(&r.SSHAgent, req.SSHAgent)
	assign(&r.CPUs, req.CPUs)
	assign(&r.MemoryMiB, req.MemoryMiB)
	assign(&r.Local, req.Local)
	assign(&r.DiskMiB, req.DiskMiB)
	assign(&r.Idle, req.Idle)
	assign(&r.ShutdownAfter, req.ShutdownAfter)
	r.Idle, r.ShutdownAfter = ownTime(r.Idle), ownTime(r.ShutdownAfter)
	if req.WakeAt != nil {
		r.WakeAt, _ = wakeTime(*req.WakeAt)
	}
	if req.Network != nil {
		r.Network.Mode, _ = policy.ParseMode(string(*req.Network))
	}
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// Prune drops the records and history of sandboxes deleted before cutoff.
func (m *Manager) Prune(cutoff time.Time) (api.Pruned, error) {
	return m.prune(func(r store.Sandbox) bool { return !r.ChangedAt.After(cutoff) })
}

func (m *Manager) prune(chosen func(store.Sandbox) bool) (api.Pruned, error) {
	// A repair must not bring one back meanwhile.
	m.naming.Lock()
	defer m.naming.Unlock()
	pruned := api.Pruned{Pruned: []string{}}
	var ids []string
	for _, s := range m.all() {
		if r := m.recordOf(s); r.State == api.Deleted && chosen(r) {
			ids, pruned.Pruned = append(ids, r.ID), append(pruned.Pruned, r.Name)
		}
	}
	if err := m.Store.Drop(ids); err != nil {
		return api.Pruned{}, explain("prune", err, "lull doctor")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range ids {
		delete(m.byID, id)
	}
	m.sandboxes = slices.DeleteFunc(m.sandboxes, func(s *sandbox) bool { return m.byID[s.id] == nil })
	return pruned, nil
}

// Configure changes a setting, and applies it to what is running.
func (m *Manager) Configure(key, value string) error {
	if err := m.Settings.Set(key, value); err != nil {
		return err
	}
	m.heedMemory()
	for _, s := range m.all() {
		m.retime(s)
		if m.syncPorts(s, nil); lifecycle.Live(m.recordOf(s).Origin) {
			m.rewire(s)
		}
	}
	return nil
}
