package manager

import (
	"slices"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/store"
)

// noteLaunched is called when a boot or a restore has left the machine running.
func (op *operation) noteLaunched(string) {
	booted := store.Booted(op.engine().Booted(op.sandbox.id))
	op.edit(func(r *store.Sandbox) { r.Booted, r.Unrestorable = booted, "" })
}

// followPrograms keeps what a record says of its programs true through a transition. They can
// come with no launch: by a fork, by a revert, or from a host that died before it wrote.
func (m *Manager) followPrograms(r *store.Sandbox) {
	switch {
	case slices.Contains([]api.State{api.Pausing, api.GoingToSleep, api.Hibernating, api.Waking}, r.State):
	case !lifecycle.Live(r.State):
		r.Booted, r.Unrestorable = store.Booted{}, ""
	case r.Booted.Build == "":
		r.Booted = store.Booted(m.Engines.Of(r.ID).Booted(r.ID))
	}
}

func (m *Manager) describeUpgrade(r store.Sandbox) api.Upgrade {
	// A record from before builds were noted names none, which counts as the oldest.
	if !lifecycle.Live(r.State) {
		return api.Upgrade{}
	}
	return api.Upgrade{Build: r.Booted.Build, RestartBrings: m.Engines.Named(r.Engine).Newer(r.Booted.Build), Unrestorable: r.Unrestorable}
}

// CloseIfQuiet refuses new work from now on, unless some is in hand or a sandbox awaits an answer,
// which a change of host would cut off. If it does, call Leave.
func (m *Manager) CloseIfQuiet() bool {
	if len(m.Images.Progress()) > 0 || !m.naming.TryLock() {
		return false
	}
	defer m.naming.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.ContainsFunc(m.sandboxes, func(s *sandbox) bool { return len(s.queue) > 0 || len(s.work.Status().Busy) > 0 }) {
		return false
	}
	m.closing = true
	return true
}

// Leave lets go of every sandbox as it is, for the next host to take over.
func (m *Manager) Leave() {
	defer m.vault.Close()
	m.stopTimers()
	m.Images.Abort(errClosing)
	var ops []*operation
	for _, s := range m.all() {
		m.closePorts(s)
		ops = append(ops, m.submit(s, &operation{own: true, work: func(op *operation) error {
			op.leaveSession()
			return nil
		}}))
	}
	for _, op := range ops {
		<-op.done
	}
}
