package manager

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/store"
	"lull/internal/usage"
)

// A record's usage is added up to its last transition, in that transition's own write. The time
// since then is worked out whenever it is asked for, so a host that dies or exits loses none.

type ledger struct {
	readBeat sync.Once
	lastBeat time.Time
	timings  timings
}

// lastBeat returns when the host before this one last knew the machine to be on.
func (m *Manager) lastBeat() time.Time {
	m.ledger.readBeat.Do(func() { m.ledger.lastBeat, _ = m.Store.LastBeat() })
	return m.ledger.lastBeat
}

// account is told each transition before it is written, with the record as it was and as it will be.
func (m *Manager) account(before store.Sandbox, after *store.Sandbox, t api.Transition) {
	foundGone := t.Reason == api.ReasonHostCrashed || t.Reason == api.ReasonHostRecovered && !holdsMemory(t.To)
	after.Accrued, after.CountedTo, after.Moves = m.uncounted(before, t.Time, foundGone), time.Time{}, before.Moves+1
	m.followPrograms(after)
	m.timeTransition(before, *after)
}

func holdsMemory(state api.State) bool {
	return runs(state) || state == api.Paused || state == api.Asleep
}

// runs reports whether a sandbox in that state has processes at work.
func runs(state api.State) bool {
	return slices.Contains([]api.State{api.Running, api.Starting, api.Waking, api.Pausing, api.GoingToSleep, api.Hibernating, api.Stopping, api.Rebooting}, state)
}

// uncounted returns the usage of r that has not been added up. If its processes were found gone,
// as after a power cut, they are taken to have gone with the last heartbeat.
func (m *Manager) uncounted(r store.Sandbox, until time.Time, foundGone bool) []api.Usage {
	if r.State == api.Deleted || r.Builder || r.ChangedAt.IsZero() {
		return nil
	}
	from, aliveUntil := later(r.ChangedAt, r.CountedTo), until
	var machine usage.Held
	if holdsMemory(r.State) {
		machine.MemoryMiB = cmp.Or(r.Booted.MemoryMiB, r.MemoryMiB)
		if foundGone && m.lastBeat().Before(until) {
			aliveUntil = m.lastBeat()
		}
	}
	if runs(r.State) {
		machine.CPUs = cmp.Or(r.Booted.CPUs, r.CPUs)
	}
	rows := append(machine.Between(from, aliveUntil), usage.Held{DiskBytes: r.DiskBytes}.Between(from, until)...)
	for i := range rows {
		rows[i].ID, rows[i].Name = r.ID, r.Name
	}
	return usage.Merge(rows)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Usage returns the resource-hours of each day from that of since on, for one sandbox or for all
// if ref is empty.
func (m *Manager) Usage(ctx context.Context, ref string, since time.Time) ([]api.Usage, error) {
	sandboxes, id := m.all(), ""
	var unknown error
	if ref != "" {
		if s, err := m.find(ref); err == nil {
			sandboxes, id = []*sandbox{s}, s.id
		} else {
			// It may have been pruned.
			sandboxes, unknown = nil, err
		}
	}
	m.measure(ctx, sandboxes)
	until := now()
	first := usage.Day(later(since, until.Add(-usage.Kept)))
	records, rows, err := m.readAccounts(sandboxes, id, first)
	if err != nil {
		return nil, err
	}
	for _, r := range records {
		// Observe has corrected the state, but not the origin.
		foundGone := m.sizes.observing && holdsMemory(r.Origin) && !holdsMemory(r.State)
		if foundGone {
			r.State = r.Origin
		}
		rows = append(rows, m.uncounted(r, until, foundGone)...)
	}
	rows = slices.DeleteFunc(usage.Merge(rows), func(u api.Usage) bool {
		return u.Day < first || unknown != nil && u.ID != ref && u.Name != ref
	})
	if len(rows) == 0 {
		return rows, unknown
	}
	return rows, nil
}

// readAccounts returns records and added-up usage that agree: no interval is in both or in neither.
func (m *Manager) readAccounts(sandboxes []*sandbox, id, since string) (records []store.Sandbox, rows []api.Usage, err error) {
	for _, s := range sandboxes {
		s.writing.Lock()
		defer s.writing.Unlock()
		records = append(records, m.recordOf(s))
	}
	rows, err = m.Store.Usage(id, since)
	return records, rows, err
}

const (
	// beatEvery bounds the CPU and memory time that a power cut leaves uncounted.
	beatEvery = 15 * time.Second
	// reviewEvery is how often the disks that have changed are measured, and old data is dropped.
	reviewEvery = 2 * time.Minute
	// runningReview is how often that is done for a sandbox that keeps running.
	runningReview = time.Hour
	// lastReview is how long an exiting host spends on it.
	lastReview = 2 * time.Second
	// deletedKept is how many records of deleted sandboxes are kept, beside those with a conversation.
	deletedKept = 10_000
)

// KeepAccounts does the bookkeeping that no transition does, from after TakeOver until stop is
// called. With review, stop first measures the disks that will lie unchanged until another host.
func (m *Manager) KeepAccounts() (stop func(review bool)) {
	m.lastBeat()
	ctx, cancel := context.WithCancel(context.Background())
	var chores sync.WaitGroup
	every := func(period time.Duration, chore func()) {
		chores.Go(func() {
			ticker := time.NewTicker(period)
			defer ticker.Stop()
			for {
				select {
				case <-ticker.C:
					chore()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	every(beatEvery, m.beat)
	every(reviewEvery, func() { m.review(ctx) })
	return func(review bool) {
		cancel()
		chores.Wait()
		m.beat()
		m.writeTimings()
		if review {
			ctx, cancel := context.WithTimeout(context.Background(), lastReview)
			defer cancel()
			m.review(ctx)
		}
	}
}

func (m *Manager) beat() {
	m.mu.Lock()
	needed := slices.ContainsFunc(m.sandboxes, func(s *sandbox) bool { return holdsMemory(s.record.State) })
	m.mu.Unlock()
	if needed {
		// One that is missed only leaves more uncounted after a power cut.
		_ = m.Store.Beat(now())
	}
}

func (m *Manager) review(ctx context.Context) {
	began := now()
	var due []string
	var deleted []time.Time
	for _, s := range m.all() {
		switch r := m.recordOf(s); {
		case r.State == api.Deleted:
			deleted = append(deleted, r.ChangedAt)
		case r.ImageBuild == "" || r.Builder || lifecycle.InFlight(r.State):
		case r.State == api.Running && began.Sub(later(r.ChangedAt, r.CountedTo)) > runningReview, r.State != api.Running && r.MeasuredAt.Before(r.ChangedAt):
			due = append(due, s.id)
		}
	}
	err := m.Store.DropUsage(usage.Day(began.Add(-usage.Kept)))
	if surplus := len(deleted) - deletedKept; err == nil && surplus > 0 {
		slices.SortFunc(deleted, time.Time.Compare)
		_, err = m.prune(func(r store.Sandbox) bool {
			return !r.ChangedAt.After(deleted[surplus-1]) && !m.mayHaveConversation(r.ID)
		})
	}
	if err != nil {
		slog.Warn("drop old records", "error", err)
	}
	if len(due) == 0 {
		return
	}
	sizes, err := m.Engines.DiskUsage(ctx, due)
	if err != nil && ctx.Err() == nil {
		slog.Warn("measure disks", "error", err)
	}
	for id, bytes := range sizes {
		if s, err := m.find(id); err == nil {
			m.noteSize(s, bytes, began)
			m.countRunning(s)
		}
	}
}

// countRunning adds up the usage of a sandbox that runs on, so that the size its disk comes to
// have later is not taken for the size that it had until now.
func (m *Manager) countRunning(s *sandbox) {
	s.writing.Lock()
	defer s.writing.Unlock()
	r, until := m.recordOf(s), now()
	if r.State != api.Running || until.Before(r.CountedTo) {
		return
	}
	if r.Accrued, r.CountedTo = m.uncounted(r, until, false), until; m.Store.Accrue(r) == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.setRecord(s, r)
	}
}
