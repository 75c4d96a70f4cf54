package manager

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"lull/api"
	"lull/internal/hostmemory"
	"lull/internal/settings"
)

// Linux has no event for available memory falling below a figure: its pressure triggers
// fire once programs already stall. So one timer looks, as soon as the room could be gone.
const (
	// drainRate is the bytes a second at which it is assumed to go.
	drainRate = 2 << 30
	leastLook = 200 * time.Millisecond
	mostLook  = 10 * time.Second
	// stuckLook is the period while the host is short and nothing can go.
	stuckLook = time.Second
	// saveRespite is how long a sandbox is left alone after its save has failed.
	saveRespite = time.Minute
	// queuePatience is how long an eviction waits behind other operations, any of which may
	// be waiting for the room that it is to make.
	queuePatience = time.Second
)

// pressure watches the host's memory.
type pressure struct {
	begin sync.Once
	nudge chan struct{}
	// turn is held by the one who may evict.
	turn   chan struct{}
	claims claims
}

func (m *Manager) watchMemory() *pressure {
	p := &m.pressure
	p.begin.Do(func() {
		p.nudge, p.turn = make(chan struct{}, 1), make(chan struct{}, 1)
		go m.keepReserve()
	})
	return p
}

// heedMemory is called whenever a sandbox comes to hold memory, or a setting changes.
func (m *Manager) heedMemory() {
	select {
	case m.watchMemory().nudge <- struct{}{}:
	default:
	}
}

func (m *Manager) keepReserve() {
	failed := map[*sandbox]time.Time{}
	var due <-chan time.Time
	for {
		select {
		case <-m.pressure.nudge:
		case <-due:
		}
		maps.DeleteFunc(failed, func(_ *sandbox, at time.Time) bool { return time.Since(at) > saveRespite })
		free, watched := m.freeMemory()
		if watched && free.room() < 0 {
			m.pressure.turn <- struct{}{}
			spared := slices.DeleteFunc(m.idlestFirst(), func(s *sandbox) bool { return !failed[s].IsZero() })
			for _, s := range m.evictUntil(context.Background(), spared, func() bool {
				free, watched = m.freeMemory()
				return !watched || free.room() >= 0
			}) {
				failed[s] = time.Now()
			}
			<-m.pressure.turn
		}
		switch due = nil; {
		case !watched || !m.anyHoldsMemory():
		case free.room() < 0:
			due = time.After(stuckLook)
		default:
			due = time.After(min(max(timeToTake(free.room(), drainRate), leastLook), mostLook))
		}
	}
}

func timeToTake(bytes, perSecond int64) time.Duration {
	return time.Duration(float64(bytes) / float64(perSecond) * float64(time.Second))
}

// freeMemory is what the host has, in bytes.
type freeMemory struct{ available, reserve int64 }

func (f freeMemory) room() int64 { return f.available - f.reserve }

// freeMemory is not watched if the user has turned that off, or the system does not tell.
func (m *Manager) freeMemory() (_ freeMemory, watched bool) {
	reserve, err := hostmemory.ParseReserve(m.Settings.Text(settings.MemoryReserve))
	if err != nil || reserve.Off {
		return freeMemory{}, false
	}
	now, err := hostmemory.Read()
	return freeMemory{now.Available, reserve.Of(now.Total)}, err == nil
}

func (m *Manager) anyHoldsMemory() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.sandboxes, func(s *sandbox) bool {
		return len(s.queue) > 0 || mayHoldMemory(s.record.State)
	})
}

// evictUntil hibernates sandboxes, one at a time and in order, until enough says so. It returns
// those that could not be saved. The caller holds the turn.
func (m *Manager) evictUntil(ctx context.Context, sandboxes []*sandbox, enough func() bool) (failed []*sandbox) {
	for _, s := range sandboxes {
		if enough() || ctx.Err() != nil {
			return failed
		}
		op := m.evict(s)
		select {
		case <-op.done:
		case <-time.After(queuePatience):
			if m.withdraw(op) {
				continue
			}
		}
		if err := op.await(ctx); err != nil && ctx.Err() == nil && !api.IsCode(err, api.CodeHostStopping) {
			slog.Warn("memory is short, and a sandbox cannot be put away", "sandbox", m.recordOf(s).Name, "error", err)
			failed = append(failed, s)
		}
	}
	enough()
	return failed
}

// withdraw cancels an operation, unless it has begun.
func (m *Manager) withdraw(op *operation) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting := slices.Index(op.sandbox.queue, op) > 0
	if waiting {
		// With no key, no later request joins it.
		op.key = ""
		op.cancel(nil)
	}
	return waiting
}
