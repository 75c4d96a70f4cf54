package manager

import (
	"context"
	"fmt"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/link"
)

// use is a reason to need a sandbox's guest.
type use struct {
	// verb goes in the history, and doing in an error: "cannot DOING NAME".
	verb, doing string
	// rerunsMain marks a use that stands for `start`: it runs a main command that has ended, and
	// wakes whatever idle.auto_wake says.
	rerunsMain bool
}

// needAwake returns an operation that leaves the sandbox running and linked, and then
// does then, if that is set.
func needAwake(u use, actor string, mayWake bool, then func(*operation) error) *operation {
	op := &operation{cause: byUser(u.verb, actor), work: func(op *operation) error {
		r := op.current()
		if r.State == api.Deleted || r.State != api.Running && !mayWake {
			return lifecycle.Refusal(api.Verb(u.doing), r.Name, r.State)
		}
		if err := op.manager.checkAutoWake(u.doing, r); err != nil && !u.rerunsMain {
			return err
		}
		if err := op.apply(api.Start, r.ExitCode == nil || u.rerunsMain); err != nil {
			return err
		}
		op.sandbox.work.Touch("")
		op.startFlight(api.Waking)
		if err := op.reachGuest(); err != nil {
			return explain("reach "+r.Name, err, "lull repair "+r.Name)
		}
		if then == nil {
			return nil
		}
		return then(op)
	}}
	if then == nil {
		op.key = fmt.Sprint("awake ", u.verb, mayWake)
	}
	return op
}

// reach runs op, from needAwake, and returns the link to the guest.
func (m *Manager) reach(ctx context.Context, s *sandbox, op *operation) (*link.Session, error) {
	op = m.submit(s, op)
	if err := op.await(ctx); err != nil {
		return nil, err
	}
	return op.session, nil
}

func (m *Manager) dozing(s *sandbox) bool {
	switch m.recordOf(s).State {
	case api.Pausing, api.Paused, api.GoingToSleep, api.Asleep, api.Hibernating, api.Hibernated:
		return true
	default:
		return false
	}
}

// wakeForKey wakes a sandbox that dozes, and never starts one that has stopped.
func (m *Manager) wakeForKey(s *sandbox, actor string) *operation {
	return m.submit(s, &operation{key: "key", cause: byUser("input", actor), work: func(op *operation) error {
		if !m.dozing(s) {
			return nil
		} else if err := m.checkAutoWake("type in", op.current()); err != nil {
			return err
		}
		return op.apply(api.Start, false)
	}})
}

// answerPatience is how long a guest may take over a question whose answer can be done without.
const answerPatience = 2 * time.Second

// whileRunning returns a context for such a question. It ends as soon as the sandbox
// is anything but running, since a frozen guest does not answer.
func (m *Manager) whileRunning(ctx context.Context, s *sandbox) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	events := m.events.subscribe(ctx, s.id)
	if m.recordOf(s).State != api.Running {
		cancel()
	}
	go func() {
		for event := range events {
			if event.Type == api.EventTransition {
				cancel()
			}
		}
	}()
	return ctx, cancel
}

// youngAge is the age below which a program may still be starting up.
const youngAge = 3 * time.Second

// AwaitGrace waits until the sandbox's newest program is youngAge old. It holds up no
// other request, and does not wait again for a program that starts meanwhile.
func (m *Manager) AwaitGrace(ctx context.Context, ref string) error {
	s, err := m.find(ref)
	if err != nil {
		return err
	}
	session, err := m.reach(ctx, s, &operation{work: func(*operation) error { return nil }})
	if err != nil || session == nil {
		return err
	}
	select {
	case <-time.After(m.grace(ctx, s, session)):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// grace returns how long it will be until the sandbox's newest program is youngAge old.
func (m *Manager) grace(ctx context.Context, s *sandbox, session *link.Session) time.Duration {
	ctx, cancel := m.whileRunning(ctx, s)
	defer cancel()
	if ctx.Err() == nil {
		if reply, _ := session.Call(ctx, link.Request{Youngest: &struct{}{}}); reply.Age != nil {
			return max(0, youngAge-max(0, *reply.Age))
		}
	}
	return 0
}
