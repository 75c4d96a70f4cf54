package manager

import (
	"context"
	"errors"
	"log/slog"
	"syscall"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/link"
	"lull/internal/store"
)

// cause is who asked for an operation, and why.
type cause struct{ reason, actor string }

func byUser(verb, actor string) cause { return cause{"user_" + verb, actor} }

func byHost(reason string) cause { return cause{reason, api.ActorHost} }

// operation is one piece of work on a sandbox. It runs to its end whether or not
// anyone still waits for it.
type operation struct {
	cause
	// key names equal requests, which share one operation. Empty equals nothing.
	key string
	// overtakes says which operations ahead of this one it cancels, given the state.
	overtakes func(ahead *operation, state api.State) bool
	// own marks the host's own work, which goes on while the host closes.
	own  bool
	work func(*operation) error
	// replaces marks work on a disk that has files, which a stop does not cancel.
	replaces bool

	manager *Manager
	sandbox *sandbox
	life    context.Context
	cancel  context.CancelCauseFunc
	// ctx is life, with the deadline of the state in flight.
	ctx       context.Context
	endFlight context.CancelFunc
	// crashReason is set if the machine died during the operation.
	crashReason string

	done    chan struct{}
	err     error
	record  store.Sandbox // as the operation left it
	session *link.Session // likewise
}

var errClosing = api.Errorf(api.CodeHostStopping, "the host is stopping").WithHint("run the command again")

// submit queues op, or returns the equal operation that is last in the queue.
func (m *Manager) submit(s *sandbox, op *operation) *operation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.submitLocked(s, op)
}

func (m *Manager) submitLocked(s *sandbox, op *operation) *operation {
	if n := len(s.queue); n > 0 && op.key != "" && s.queue[n-1].key == op.key {
		return s.queue[n-1]
	}
	op.manager, op.sandbox, op.done = m, s, make(chan struct{})
	if m.closing && !op.own {
		op.err = errClosing
		close(op.done)
		return op
	}
	for _, ahead := range s.queue {
		if op.overtakes != nil && op.overtakes(ahead, s.record.State) {
			ahead.cancel(api.Errorf(api.CodeCanceled, "another request overtook it (%s by %s)", op.reason, op.actor).WithHint("lull history %s", s.record.Name))
		}
	}
	op.life, op.cancel = context.WithCancelCause(context.Background())
	op.ctx, op.endFlight = op.life, func() {}
	if s.queue = append(s.queue, op); len(s.queue) == 1 {
		go m.drain(s, op, m.Hold())
	}
	return op
}

func (m *Manager) drain(s *sandbox, op *operation, release func()) {
	defer release()
	for op != nil {
		op.noticeCrash()
		// A new sandbox is in flight already, and only its first operation can end that.
		if op.err = context.Cause(op.life); op.err == nil || lifecycle.InFlight(op.current().State) {
			op.err = op.work(op)
		}
		op.endFlight()
		op.cancel(nil)

		finished := op
		m.mu.Lock()
		finished.record, finished.session = s.record, s.session
		if s.queue, op = s.queue[1:], nil; len(s.queue) > 0 {
			op = s.queue[0]
		} else {
			s.queue = nil
		}
		m.mu.Unlock()
		close(finished.done)
	}
}

// await waits for the operation, unless ctx ends first.
func (op *operation) await(ctx context.Context) error {
	select {
	case <-op.done:
		return op.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (op *operation) current() store.Sandbox { return op.manager.recordOf(op.sandbox) }

func (op *operation) edit(change func(*store.Sandbox)) { op.manager.edit(op.sandbox, change) }

// enter moves the sandbox to a state, for the operation's own cause.
func (op *operation) enter(state api.State) { op.move(state, op.cause, "") }

// move records a transition, and starts the deadline of a state in flight.
//
// Most moves are not synced: after a power cut the engine's facts give the state
// back. Those that facts cannot give back are.
func (op *operation) move(to api.State, why cause, problem string) {
	m, s := op.manager, op.sandbox
	if op.current().Builder {
		// Only a crash moves one, and only its build is to hear of that.
		op.edit(func(r *store.Sandbox) { r.Reason = why.reason })
		return
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	before := m.recordOf(s)
	record := before
	t := api.Transition{Time: now(), From: record.State, To: to, Reason: why.reason, Actor: why.actor}
	record.State, record.Reason, record.Error, record.ChangedAt = to, why.reason, problem, t.Time
	if !lifecycle.InFlight(to) {
		record.Origin = to
	}
	record.PausedByUser = pausedByUser(record.PausedByUser, to, why.actor != api.ActorHost && problem == "")
	op.startFlight(to)
	m.account(before, &record, t)
	synced := to == api.Deleting || to.Ended() || lifecycle.ShowsIntent(t.From, to) && s.hasLastingProcess()
	if err := m.Store.Move(record, t, synced); err != nil {
		slog.Error("record a transition", "sandbox", record.Name, "to", to, "error", err)
	}
	m.mu.Lock()
	m.setRecord(s, record)
	m.mu.Unlock()
	m.followState(s, record)
	m.followTimers(s, record, why.actor == api.ActorHost)
	m.announce(record, t)
	m.reviveIfDue(s, record)
}

func now() time.Time { return time.Now().UTC() }

func (op *operation) startFlight(state api.State) {
	op.endFlight()
	op.ctx = op.life
	if limit := lifecycle.Deadlines[state]; limit > 0 {
		op.ctx, op.endFlight = context.WithTimeoutCause(op.life, limit, api.Errorf(api.CodeTimeout, "it was still %s after %v", state, limit))
	}
}

// limit runs steps under a shorter deadline than the state's.
func (op *operation) limit(d time.Duration, steps func()) {
	whole := op.ctx
	ctx, cancel := context.WithTimeoutCause(whole, d, api.Errorf(api.CodeTimeout, "its guest did not answer within %v", d))
	defer cancel()
	op.ctx = ctx
	steps()
	op.ctx = whole
}

func (m *Manager) announce(record store.Sandbox, t api.Transition) {
	m.events.publish(api.Event{Type: api.EventTransition, Time: t.Time, ID: record.ID, Name: record.Name, From: t.From, To: t.To, Reason: t.Reason, Actor: t.Actor})
}

// explain turns the failure of doing something into an error with a next step.
func explain(doing string, err error, hint string) *api.Error {
	e := api.AsError(err)
	e.Message = "cannot " + doing + ": " + e.Message
	switch {
	case errors.Is(err, syscall.ENOSPC):
		e.Code, e.Hint = api.CodeNoSpace, noSpaceHint
	case e.Hint == "":
		e.Hint = hint
	}
	return e
}
