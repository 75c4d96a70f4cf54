package manager

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/settings"
	"lull/internal/store"
	"lull/internal/units"
)

// When a sandbox is put away for idleness, and how.

// idleAfterFailure is the least idle time after a transition has failed, as on a full disk.
const idleAfterFailure = time.Minute

// idleLimit returns a sandbox's own time, or else the setting's. Zero is never.
func (m *Manager) idleLimit(r store.Sandbox, own, setting string) time.Duration {
	limit, _ := units.ParseDuration(cmp.Or(own, m.Settings.Text(setting)))
	if limit > 0 && strings.HasSuffix(r.Reason, "_failed") {
		return max(limit, idleAfterFailure)
	}
	return limit
}

func (m *Manager) dozeLimit(r store.Sandbox) time.Duration {
	return m.idleLimit(r, r.Idle, settings.HibernateAfter)
}

// shutdownLimit is never for a sandbox that is expected back at a set time.
func (m *Manager) shutdownLimit(r store.Sandbox) time.Duration {
	if !r.WakeAt.IsZero() {
		return 0
	}
	return m.idleLimit(r, r.ShutdownAfter, settings.ShutdownAfter)
}

// nextIdleStep says what first becomes of a running sandbox that stays idle, and after how long.
func (m *Manager) nextIdleStep(r store.Sandbox) (limit time.Duration, verb api.Verb, reason string) {
	doze, shutdown := m.dozeLimit(r), m.shutdownLimit(r)
	if doze == 0 || shutdown > 0 && shutdown <= doze {
		return shutdown, api.Stop, api.ReasonIdleShutdown
	}
	return doze, api.Verb(m.Settings.Text(settings.IdleMode)), api.ReasonIdleTimeout
}

// after returns the zero time for a limit of never.
func after(since time.Time, limit time.Duration) time.Time {
	if limit == 0 {
		return time.Time{}
	}
	return since.Add(limit)
}

// dozingSince returns when a sandbox that dozes last worked, or was last handled.
func dozingSince(r store.Sandbox) time.Time {
	if r.Reason == api.ReasonIdleTimeout || r.Reason == api.ReasonLowMemory {
		return r.IdleSince
	}
	return r.ChangedAt
}

func (v *vigil) putAwayIfIdle() {
	m, s := v.manager, v.sandbox
	due := func() (since time.Time, ok bool) {
		limit, _, _ := m.nextIdleStep(m.recordOf(s))
		status := v.status()
		return status.Since, limit > 0 && len(status.Busy) == 0 && time.Since(status.Since) >= limit
	}
	if _, ok := due(); !ok {
		return
	}
	if wait := m.grace(v.life, s, v.session); wait > 0 {
		select {
		case <-time.After(wait):
		case <-v.life.Done():
		}
		if !v.takePulse() {
			return
		}
	}
	_, verb, reason := m.nextIdleStep(m.recordOf(s))
	// What the guest has said is stale once another operation has gone first.
	asOf := time.Now()
	_ = m.submit(s, &operation{cause: byHost(reason), work: func(op *operation) error {
		if since, ok := due(); ok && v.life.Err() == nil && time.Since(asOf) < time.Second {
			return op.putAway(verb, since)
		}
		return nil
	}}).await(v.life)
}

// putAway applies verb to a running sandbox, unless it has worked after since. Work that comes
// too late to prevent a doze wakes it again.
func (op *operation) putAway(verb api.Verb, since time.Time) error {
	if !op.sandbox.work.Rest(since) {
		return nil
	}
	op.edit(func(r *store.Sandbox) { r.IdleSince = since.UTC() })
	return op.apply(verb, false)
}

// keepAwake holds off a doze until release is called. why is shown by inspect.
func (m *Manager) keepAwake(s *sandbox, why string) (release func()) { return s.work.Hold(why) }

// spare reports whether a sandbox holds memory that it can do without, and since when.
func (m *Manager) spare(s *sandbox) (since time.Time, ok bool) {
	r := m.recordOf(s)
	if m.dozeLimit(r) == 0 {
		return since, false
	}
	if v := s.vigil.Load(); v != nil {
		status := v.status()
		return status.Since, len(status.Busy) == 0 && time.Since(status.Since) >= lately && v.currentHealth() == api.Healthy
	}
	return dozingSince(r), r.State == api.Paused || r.State == api.Asleep
}

// idlestFirst returns the sandboxes whose memory can be spared, the longest idle first.
func (m *Manager) idlestFirst() []*sandbox {
	idleSince := map[*sandbox]time.Time{}
	all := slices.DeleteFunc(m.all(), func(s *sandbox) bool {
		if !mayHoldMemory(m.recordOf(s).State) {
			return true
		}
		since, ok := m.spare(s)
		idleSince[s] = since
		return !ok
	})
	slices.SortFunc(all, func(a, b *sandbox) int { return idleSince[a].Compare(idleSince[b]) })
	return all
}

// evict hibernates a sandbox for its memory, unless it has begun to work.
func (m *Manager) evict(s *sandbox) *operation {
	return m.submit(s, &operation{key: "evict", cause: byHost(api.ReasonLowMemory), work: func(op *operation) error {
		running := op.current().State == api.Running
		if v := s.vigil.Load(); running && (v == nil || !v.sense(op)) {
			return nil
		}
		since, ok := m.spare(s)
		if !ok {
			return nil
		} else if running {
			return op.putAway(api.Hibernate, since)
		}
		op.edit(func(r *store.Sandbox) { r.IdleSince = since })
		return op.apply(api.Hibernate, false)
	}})
}

// sense brings the vigil up to date from within an operation, and reports whether the guest
// answers and has no program that is still starting.
func (v *vigil) sense(op *operation) bool {
	return v.refresh(op.ctx, answerPatience) && v.manager.grace(op.ctx, v.sandbox, op.sandbox.session) == 0
}

// checkAutoWake refuses to wake a sandbox for a use, if the user has turned that off.
func (m *Manager) checkAutoWake(doing string, r store.Sandbox) error {
	if r.State == api.Running || !lifecycle.Live(r.State) || m.Settings.Bool(settings.AutoWake) {
		return nil
	}
	refusal := lifecycle.Refusal(api.Verb(doing), r.Name, r.State)
	refusal.Message += ", and " + settings.AutoWake + " is off"
	return refusal
}
