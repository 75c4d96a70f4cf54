package manager

import (
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/lifecycle"
	"lull/internal/store"
)

// TakeOver makes this the store's host. It adopts the machines that an earlier
// host left, and queues the settling of every sandbox whose record is not true.
func (m *Manager) TakeOver() error {
	if err := errors.Join(m.clearBuilders(), m.finishPoints()); err != nil {
		return err
	}
	m.finishBirths()
	var settling sync.WaitGroup
	for _, s := range m.all() {
		if m.recordOf(s).State == api.Deleted {
			continue
		}
		machine, err := m.Engines.Of(s.id).Adopt(s.id)
		if err != nil && !errors.Is(err, engine.ErrNoMachine) {
			return err
		}
		r := m.recordOf(s)
		if machine == nil {
			if state, _ := m.recovered(r, m.Engines.Of(s.id).Facts(s.id)); state == r.State && state != api.Deleting {
				if !lifecycle.Live(state) {
					s.roster.Ended(false)
				}
				m.reviveIfDue(s, r)
				continue
			}
		}
		settling.Add(1)
		m.submit(s, &operation{own: true, cause: byHost(api.ReasonHostRecovered), work: func(op *operation) error { return op.recover(machine, settling.Done) }})
	}
	settling.Wait()
	for _, s := range m.all() {
		m.syncPorts(s, nil)
	}
	m.startTimers()
	return nil
}

// recovered returns the state that a sandbox is in after its host died, and why.
func (m *Manager) recovered(r store.Sandbox, facts engine.Facts) (api.State, string) {
	state := lifecycle.Settle(r.State, r.Origin, lifecycle.Facts{Alive: facts.Alive, Saved: facts.Saved})
	switch {
	case m.stillborn(r):
		return api.Deleting, api.ReasonHostRecovered
	case state == r.State || r.State == api.Deleting:
		return r.State, r.Reason
	case facts.Alive || state == api.Hibernated && r.State != api.Asleep:
		return state, api.ReasonHostRecovered
	}
	return state, api.ReasonHostCrashed
}

// recover calls settled once the record is true. What remains, such as a removal
// to finish, is ordinary work in the queue.
func (op *operation) recover(machine engine.Machine, settled func()) error {
	r := op.current()
	if machine != nil {
		op.keep(machine)
	}
	state, reason := op.manager.recovered(r, engine.Facts{Alive: machine != nil, Saved: op.engine().Facts(r.ID).Saved})
	if !lifecycle.Live(state) {
		op.sandbox.roster.Ended(false)
	}
	if state != r.State {
		op.move(state, byHost(reason), "")
	}
	if settled(); state == api.Deleting {
		return op.finishRemoval()
	} else if machine == nil {
		return nil
	}
	defer takeGreetingTurn()()
	// The old host may have died between the record and the deed.
	if settledAs := op.settle(); settledAs != state {
		op.move(settledAs, byHost(api.ReasonHostCrashed), "")
	} else if state == api.Running {
		op.limit(settleTimeout, func() {
			if err := op.ensureSession(); err != nil {
				slog.Warn("reach a guest", "sandbox", r.Name, "error", err)
			}
		})
	}
	return nil
}

// greetings keeps a new host from reaching all its guests at once, which would starve the
// command that started it.
var greetings = make(chan struct{}, runtime.NumCPU())

// takeGreetingTurn's turn ends by itself, so that a silent guest holds up no other.
func takeGreetingTurn() (end func()) {
	greetings <- struct{}{}
	end = sync.OnceFunc(func() { <-greetings })
	time.AfterFunc(100*time.Millisecond, end)
	return end
}

// Observe makes the records true in memory alone, for looking at a store that has
// no host. Nothing can be changed afterwards.
func (m *Manager) Observe() {
	m.closing, m.sizes.observing = true, true
	m.unlistBuilders()
	for _, s := range m.sandboxes {
		if r := &s.record; r.State != api.Deleted {
			r.State, r.Reason = m.recovered(*r, m.Engines.Of(s.id).Facts(s.id))
		}
		if !lifecycle.Live(s.record.State) {
			s.roster.Ended(true)
		}
	}
}

// Close refuses new work and hibernates every sandbox that holds memory. One that
// cannot be saved is left running, for the next host.
func (m *Manager) Close() api.HostStopped {
	defer m.vault.Close()
	m.naming.Lock()
	m.mu.Lock()
	m.closing = true
	m.mu.Unlock()
	m.naming.Unlock()
	m.stopTimers()
	m.Images.Abort(api.Errorf(api.CodeCanceled, "the host was stopped").WithHint("run the command again"))

	result := api.HostStopped{Hibernated: []string{}, Failed: map[string]string{}}
	var mu sync.Mutex
	// Saves compete for one disk, so a few at a time is as fast as all at once.
	turns := make(chan struct{}, 4)
	var ops []*operation
	for _, s := range m.all() {
		m.closePorts(s)
		ops = append(ops, m.submit(s, &operation{own: true, cause: byHost(api.ReasonHostStop), work: func(op *operation) error {
			defer op.leaveSession()
			if s.machine == nil {
				return nil
			}
			turns <- struct{}{}
			err := op.apply(api.Hibernate, false)
			<-turns
			mu.Lock()
			defer mu.Unlock()
			if name := op.current().Name; err != nil {
				result.Failed[name] = err.Error()
			} else {
				result.Hibernated = append(result.Hibernated, name)
			}
			return err
		}}))
	}
	for _, op := range ops {
		<-op.done
	}
	m.measureLast()
	return result
}

// leaveSession tells the callers of commands in flight that the host is going.
// The commands themselves are not ended.
func (op *operation) leaveSession() {
	defer op.sandbox.roster.Save()
	defer op.sandbox.network.Log.Flush()
	if s, name := op.sandbox, op.current().Name; s.session != nil {
		s.session.Close(api.Errorf(api.CodeHostGone, "the host stopped; the command is kept in %s, but its output is no longer read", name).WithHint("lull wake %s", name))
	}
}
