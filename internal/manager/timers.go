package manager

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"lull/api"
	"lull/internal/idle"
	"lull/internal/lifecycle"
	"lull/internal/store"
)

// timers is what the host does of its own accord as time passes.
type timers struct {
	life context.Context
	end  context.CancelFunc
	// vigils counts those that are kept.
	vigils atomic.Int32
	// alarms has, for a sandbox, its time to wake or else that to shut it down while it dozes.
	alarms *idle.Alarms[*sandbox]
	// turns keeps many that are due together from all taking memory at once.
	turns chan struct{}
	// earliest lets the command that started this host reach its sandbox before an overdue shutdown does.
	earliest time.Time
}

func (m *Manager) openTimers() (err error) {
	t := &m.timers
	t.life, t.end = context.WithCancel(context.Background())
	t.turns, t.earliest = make(chan struct{}, 4), time.Now().Add(time.Second)
	t.alarms, err = idle.NewAlarms(m.ring)
	return err
}

func (m *Manager) stopTimers() {
	m.timers.end()
	m.timers.alarms.Close()
}

// startTimers is for the sandboxes that a new host finds.
func (m *Manager) startTimers() {
	for _, s := range m.all() {
		s.writing.Lock()
		if r := m.recordOf(s); r.State == api.Running {
			m.beginVigil(s, nil)
		}
		m.setAlarm(s)
		s.writing.Unlock()
	}
}

// followTimers fits a sandbox's vigil and alarm to a transition. The running operation calls it,
// with s.writing held.
func (m *Manager) followTimers(s *sandbox, r store.Sandbox, byHost bool) {
	if s.endVigil(); r.State == api.Running {
		m.beginVigil(s, s.session)
	} else if !byHost || r.State == api.Stopping {
		s.work.EndRest()
	}
	if !lifecycle.InFlight(r.State) && !lifecycle.Live(r.State) {
		s.setAgentWorking(false)
		m.mu.Lock()
		s.record.Waiting = false
		m.mu.Unlock()
	}
	m.setAlarm(s)
}

// retime applies a change to what a sandbox's timers go by.
func (m *Manager) retime(s *sandbox) {
	if v := s.vigil.Load(); v != nil {
		v.prompt()
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	m.setAlarm(s)
}

// nextAlarm returns the zero time if nothing is to happen.
func (m *Manager) nextAlarm(r store.Sandbox) (at time.Time, wakes bool) {
	switch {
	case r.State == api.Deleted:
	case !r.WakeAt.IsZero():
		return r.WakeAt, true
	case r.State != api.Running && lifecycle.Live(r.State):
		return after(dozingSince(r), m.shutdownLimit(r)), false
	}
	return time.Time{}, false
}

// setAlarm is called with s.writing held.
func (m *Manager) setAlarm(s *sandbox) {
	at, wakes := m.nextAlarm(m.recordOf(s))
	overdue := !at.IsZero() && at.Before(m.timers.earliest)
	if overdue && !wakes {
		at = m.timers.earliest
	}
	if stays := wakes || overdue; stays && s.alarmHold == nil {
		s.alarmHold = m.Hold()
	} else if !stays && s.alarmHold != nil {
		s.alarmHold()
		s.alarmHold = nil
	}
	m.timers.alarms.Set(s, at)
}

func (m *Manager) ring(s *sandbox) {
	release := m.Hold()
	go func() {
		defer release()
		m.timers.turns <- struct{}{}
		defer func() { <-m.timers.turns }()
		_, wakes := m.nextAlarm(m.recordOf(s))
		op := &operation{cause: byHost(api.ReasonIdleShutdown), work: (*operation).shutDownIfDue}
		if wakes {
			op = &operation{cause: byHost(api.ReasonWakeTime), work: (*operation).wakeIfDue}
		}
		<-m.submit(s, op).done
		m.retime(s)
	}()
}

// isDue looks at the record afresh, since the sandbox may have been used since its alarm rang.
func (op *operation) isDue(toWake bool) bool {
	at, wakes := op.manager.nextAlarm(op.current())
	return wakes == toWake && !at.IsZero() && !at.After(time.Now())
}

func (op *operation) shutDownIfDue() error {
	if !op.isDue(false) {
		return nil
	}
	return op.apply(api.Stop, false)
}

func (op *operation) wakeIfDue() error {
	m, s, r := op.manager, op.sandbox, op.current()
	if !op.isDue(true) {
		return nil
	}
	err := op.apply(api.Start, r.ExitCode == nil)
	s.work.Touch("")
	// The time is kept until now, so that a host that dies does not lose it.
	forget := func(r *store.Sandbox) { r.WakeAt = time.Time{} }
	if err := m.update(s, forget); err != nil {
		slog.Warn("forget a time to wake", "sandbox", r.Name, "error", err)
		op.edit(forget)
	}
	return err
}
