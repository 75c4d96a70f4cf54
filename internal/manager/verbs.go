package manager

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"syscall"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/store"
)

// Do carries out a verb that neither replaces nor frees the disk, and returns when it is done.
func (m *Manager) Do(ctx context.Context, ref string, verb api.Verb, actor string) (api.Sandbox, error) {
	op := &operation{key: string(verb), cause: byUser(string(verb), actor), work: func(op *operation) error { return op.apply(verb, true) }}
	if verb == api.Stop {
		op.overtakes = func(ahead *operation, state api.State) bool {
			return lifecycle.Cancelable(state) && ahead == ahead.sandbox.queue[0] && !ahead.replaces
		}
	}
	return m.perform(ctx, ref, op)
}

// Remove frees a sandbox's disk and keeps its record. It refuses one that has
// programs, unless force: then it cancels whatever is ahead and kills them.
func (m *Manager) Remove(ctx context.Context, ref string, force bool, actor string) (api.Sandbox, error) {
	op := &operation{key: fmt.Sprint(api.Remove, force), cause: byUser("remove", actor)}
	if force {
		op.overtakes = func(ahead *operation, _ api.State) bool { return !ahead.own && ahead.key != op.key }
	}
	op.work = func(op *operation) error {
		if r := op.current(); !force && lifecycle.Live(r.State) {
			return api.Errorf(api.CodeWrongState, "cannot remove %s: it is %s; stop it first, or use force", r.Name, r.State).WithHint("lull rm --force %s", r.Name)
		}
		return op.apply(api.Remove, false)
	}
	return m.perform(ctx, ref, op)
}

func (m *Manager) perform(ctx context.Context, ref string, op *operation) (api.Sandbox, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	return m.outcome(ctx, m.submit(s, op))
}

// outcome describes the sandbox as op left it, whatever has happened since.
func (m *Manager) outcome(ctx context.Context, op *operation) (api.Sandbox, error) {
	if err := op.await(ctx); err != nil {
		return api.Sandbox{}, err
	}
	return m.describe(ctx, op.sandbox, op.record), nil
}

// apply follows the table. A boot runs the main command only if withMain.
func (op *operation) apply(verb api.Verb, withMain bool) error {
	r := op.current()
	rule, ok := lifecycle.Plan(verb, r.State)
	if !ok {
		return lifecycle.Refusal(verb, r.Name, r.State)
	}
	if rule.Action == lifecycle.Nothing {
		if verb == api.Stop {
			op.stayStopped()
		} else if verb == api.Pause && !r.PausedByUser {
			// The host's pause becomes the user's.
			return op.manager.update(op.sandbox, func(r *store.Sandbox) { r.PausedByUser = true })
		}
		return nil
	}
	// A folder that may not be shared is refused before anything changes.
	if rule.Action == lifecycle.Boot || rule.Action == lifecycle.Restore || rule.Action == lifecycle.Reboot {
		if err := op.prepareWorkspace(); err != nil {
			return explain(fmt.Sprint(verb, " ", r.Name), err, "")
		}
	}
	if err := op.refuseHopeless(verb, rule); err != nil {
		return err
	}
	if rule.Action != lifecycle.DestroyFiles {
		op.nudgeIfSilent()
	}
	op.enter(rule.Via)
	return op.finish(verb, rule, withMain)
}

// finish does the work of a rule whose state in flight has been entered.
func (op *operation) finish(verb api.Verb, rule lifecycle.Rule, withMain bool) error {
	if err := op.act(rule.Action, withMain); err != nil {
		return op.fail(string(verb), err)
	}
	op.enter(rule.To)
	return nil
}

// finishRemoval is for a sandbox that is being deleted.
func (op *operation) finishRemoval() error {
	rule, _ := lifecycle.Plan(api.Remove, api.Stopped)
	op.startFlight(rule.Via)
	return op.finish(api.Remove, rule, false)
}

func (op *operation) act(action lifecycle.Action, withMain bool) error {
	boot := func() error { return op.boot(withMain) }
	steps := map[lifecycle.Action][]func() error{
		lifecycle.Boot:         {op.ensureDisk, boot},
		lifecycle.Freeze:       {op.freeze},
		lifecycle.Thaw:         {op.thaw},
		lifecycle.Save:         {op.freeze, op.save},
		lifecycle.SaveAndKill:  {op.freeze, op.save, op.kill},
		lifecycle.Kill:         {op.kill},
		lifecycle.Restore:      {op.restore},
		lifecycle.Shutdown:     {op.shutdown},
		lifecycle.Reboot:       {op.shutdown, boot},
		lifecycle.DestroyFiles: {op.kill, op.destroyFiles},
	}[action]
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// fail puts the sandbox in the state that is true after err, and explains err.
func (op *operation) fail(doing string, err error) error {
	r := op.current()
	if canceled := context.Cause(op.life); canceled != nil {
		err = canceled
	}
	problem := explain(doing+" "+r.Name, err, "lull console "+r.Name+" --steps")
	slog.Warn(problem.Message)
	to, why := op.settle(), cause{doing + "_failed", op.actor}
	switch booting := r.State == api.Starting || r.State == api.Rebooting || lifecycle.Cancelable(r.State); {
	case problem.Code == api.CodeCanceled || problem.Code == api.CodeHostStopping:
		why.reason = api.ReasonCanceled
	case to != api.Stopped || problem.Code == api.CodeNoMemory:
	case booting || r.State == api.Deleting:
		to = api.Errored
	case op.crashReason != "":
		why = byHost(op.crashReason)
	}
	switch {
	case to == api.Hibernated && problem.Code == api.CodeInternal:
		problem.Hint += "; " + coldStartHint(r.Name)
	case to == api.Running && problem.Code == api.CodeInternal:
		problem.Hint = "it is still running; see lull console " + r.Name
	}
	if to == api.Running && op.sandbox.unlinked {
		// If this fails, the next request tries again.
		op.limit(settleTimeout, func() { _ = op.connect() })
	}
	op.move(to, why, problem.Message)
	return problem
}

// settleTimeout bounds putting a machine right after a failure.
const settleTimeout = 10 * time.Second

// settle returns the resting state that the facts allow, and makes the machine
// match it.
func (op *operation) settle() api.State {
	m, s, r := op.manager, op.sandbox, op.current()
	// Whoever overtook the operation is about to deal with the machine.
	ctx, cancel := context.WithTimeout(op.life, settleTimeout)
	defer cancel()
	facts := m.Engines.Of(s.id).Facts(s.id)
	if !facts.Alive && s.machine != nil {
		op.buryMachine()
	}
	state := lifecycle.Settle(r.State, r.Origin, lifecycle.Facts{Alive: s.machine != nil, Saved: facts.Saved})
	var err error
	switch state {
	case api.Running:
		// A disk that will not retire saved memory leaves it frozen.
		if err = s.machine.Thaw(ctx); isDiskError(err) && s.machine.Freeze(ctx) == nil {
			return api.Paused
		}
	case api.Paused:
		err = s.machine.Freeze(ctx)
	case api.Asleep, api.Hibernated:
	default:
		op.endSession()
		s.roster.Ended(false)
	}
	if err != nil {
		slog.Warn("a machine does not answer", "sandbox", r.Name, "error", err)
	}
	return state
}

func isDiskError(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.EIO, syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS}, errno)
}

func (op *operation) destroyFiles() error {
	m, id := op.manager, op.sandbox.id
	op.endSession()
	m.revokeAll(op.sandbox)
	if err := m.Engines.Of(id).RemoveDisk(op.ctx, id); err != nil {
		return err
	}
	op.edit(func(r *store.Sandbox) { r.DiskBytes = 0 })
	if c := op.current().Checkout; c != nil {
		m.releaseBaseline(*c)
	}
	return errors.Join(m.freePoints(id, func(store.Point) bool { return true }), op.sandbox.roster.Clear(), os.RemoveAll(m.Home.Consoles(id)), op.removeNetwork())
}

// update changes a record durably, or not at all.
func (m *Manager) update(s *sandbox, change func(*store.Sandbox)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	record := m.recordOf(s)
	change(&record)
	if err := m.Store.Update(record); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setRecord(s, record)
	return nil
}
