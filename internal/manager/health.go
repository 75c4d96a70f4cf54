package manager

import (
	"context"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/link"
	"lull/internal/store"
)

func (v *vigil) currentHealth() api.Health {
	if busy := v.sandbox.busyWith.Load(); busy != nil {
		return *busy
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.health
}

func (v *vigil) setHealth(health api.Health) {
	v.mu.Lock()
	changed := v.health != health && v.life.Err() == nil
	v.health = health
	v.mu.Unlock()
	if changed {
		v.manager.publishAbout(v.sandbox, api.Event{Type: api.EventHealth, Health: health})
	}
}

// showHealth explains a guest's silence, until done is called.
func (op *operation) showHealth(health api.Health) (done func()) {
	op.sandbox.busyWith.Store(&health)
	return func() { op.sandbox.busyWith.Store(nil) }
}

// lastChance is how much longer a guest that is unresponsive is waited for.
const lastChance = 5 * time.Second

// reachGuest is ensureSession for a request, which must not hang on a guest that is known to be silent.
func (op *operation) reachGuest() (err error) {
	v := op.sandbox.vigil.Load()
	if v == nil || v.currentHealth() == api.Healthy {
		return op.ensureSession()
	}
	op.limit(lastChance, func() {
		if err = op.ensureSession(); err == nil {
			_, err = op.call(link.Request{Youngest: &struct{}{}})
		}
	})
	v.prompt()
	return err
}

// nudgeIfSilent gives a transition the best chance with a guest that is known not to answer.
func (op *operation) nudgeIfSilent() {
	if v := op.sandbox.vigil.Load(); v != nil && v.currentHealth() != api.Healthy {
		op.limit(answerPatience, func() { op.sandbox.machine.Nudge(op.ctx) })
	}
}

// Repair does the least that gets a sandbox running and linked. One that runs is connected
// anew and keeps its programs. One that was deleted is made again, with nothing on its disk.
func (m *Manager) Repair(ctx context.Context, ref, actor string) (api.Sandbox, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	if r := m.recordOf(s); r.State == api.Deleted {
		fresh, err := m.remake(ctx, r, actor)
		// An equal request may have got there first.
		if now, _ := m.find(s.id); now == s || now == nil || !api.IsCode(err, api.CodeExists) {
			return fresh, err
		}
	}
	return m.perform(ctx, s.id, &operation{key: string(api.Repair), cause: byUser(string(api.Repair), actor), work: func(op *operation) error {
		if r := op.current(); r.State == api.Deleted {
			return lifecycle.Refusal(api.Repair, r.Name, r.State)
		} else if r.State != api.Running {
			return op.apply(api.Start, true)
		}
		return op.reconnect()
	}})
}

// reconnect replaces every tie to a running machine. Commands in flight carry on.
func (op *operation) reconnect() (err error) {
	s, name := op.sandbox, op.current().Name
	done := op.showHealth(api.Repairing)
	op.limit(settleTimeout, func() {
		s.machine.Nudge(op.ctx)
		s.machine.(*wired).plugged = false
		if err = s.machine.Thaw(op.ctx); err == nil {
			err = op.connect()
		}
	})
	done()
	if v := s.vigil.Load(); v != nil && err == nil {
		v.setHealth(api.Healthy)
		v.prompt()
	} else if v != nil {
		v.setHealth(api.Unresponsive)
	}
	if err != nil {
		return explain("repair "+name, err, "").WithHint("%s", coldStartHint(name))
	}
	s.work.Touch("")
	return nil
}

// remake gives a deleted sandbox's id, and so its history and conversation, to a new one like it.
func (m *Manager) remake(ctx context.Context, old store.Sandbox, actor string) (api.Sandbox, error) {
	r := likeness(old)
	r.ID, r.Name, r.State, r.CreatedAt = old.ID, old.Name, old.State, old.CreatedAt
	r.Image, r.Workspace, r.Sharing, r.Ports = old.Image, old.Workspace, old.Sharing, old.Ports
	if err := m.Images.Available(ctx, r.Image); err != nil {
		return api.Sandbox{}, explain("repair "+r.Name, err, "lull image ls")
	}
	op, err := m.register(r, false, m.firstOperation(byUser(string(api.Repair), actor), m.vault.Existing(old.Revoked), true, true))
	if api.IsCode(err, api.CodeExists) {
		return api.Sandbox{}, explain("repair "+r.ID, err, "").WithHint("rename that one first: lull set %s --name OTHER", r.Name)
	} else if err != nil {
		return api.Sandbox{}, err
	}
	return m.outcome(ctx, op)
}

// likeness returns the settings that a sandbox passes on to a fork, and to its own remaking.
func likeness(r store.Sandbox) store.Sandbox {
	return store.Sandbox{
		Engine: r.Engine, CPUs: r.CPUs, MemoryMiB: r.MemoryMiB, DiskMiB: r.DiskMiB, Idle: r.Idle, Dozing: store.Dozing{ShutdownAfter: r.ShutdownAfter},
		Env: r.Env, Network: r.Network, SSHAgent: r.SSHAgent, Command: r.Command, Entrypoint: r.Entrypoint, Limits: r.Limits,
	}
}
