package manager

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"lull/api"
	"lull/internal/settings"
	"lull/internal/units"
)

// loadRate is the fewest bytes a second at which saved memory is assumed to be read.
const loadRate = 50 << 20

// claim is memory that a boot or a restore is about to take, and the host does not yet show as taken.
type claim struct {
	op    *operation
	bytes int64
	// loaded is when it will all have been taken, since a restore goes on after its
	// operation. It is zero until the claim is granted.
	loaded time.Time
}

func (c claim) returned() bool {
	select {
	case <-c.op.done:
		return true
	default:
		return false
	}
}

// claims has at most one for each sandbox.
type claims struct {
	mu  sync.Mutex
	all []claim
}

// put records c, and returns those of other sandboxes that still stand.
func (cs *claims) put(c claim) (others []claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	others = slices.DeleteFunc(slices.Clone(cs.all), func(old claim) bool {
		return old.op.sandbox == c.op.sandbox || old.returned() && time.Now().After(old.loaded)
	})
	cs.all = append(slices.Clip(others), c)
	return others
}

// makeRoom is called before a boot or a restore. It hibernates idle sandboxes if it
// must, and refuses one that still cannot fit.
func (op *operation) makeRoom(kind string) error {
	m := op.manager
	p, c := m.watchMemory(), claim{op: op, bytes: m.Engines.Of(op.sandbox.id).MemoryToLaunch(op.sandbox.id, kind == "wake")}
	claimed := c.bytes
	for _, other := range p.claims.put(c) {
		claimed += other.bytes
	}
	var err error
	if free, watched := m.freeMemory(); watched && free.room() < claimed {
		err = op.winRoom(c, kind)
	} else {
		p.claims.grant(c)
	}
	if err != nil {
		p.claims.put(claim{op: op})
	}
	return err
}

func (cs *claims) grant(c claim) {
	c.loaded = time.Now().Add(timeToTake(c.bytes, loadRate))
	cs.put(c)
}

func (op *operation) winRoom(c claim, kind string) error {
	m, p := op.manager, &op.manager.pressure
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-op.ctx.Done():
		return context.Cause(op.ctx)
	}
	state := op.current().State
	var free freeMemory
	fits := func() bool {
		untaken := m.untaken(op.ctx, p.claims.put(c))
		now, watched := m.freeMemory()
		free = freeMemory{max(0, now.available-untaken), now.reserve}
		if kind == "wake" && (state == api.Stopping || state == api.Rebooting) {
			// It wakes only so that its programs can finish.
			free.reserve = 0
		}
		return !watched || free.room() >= c.bytes
	}
	if !fits() {
		idle := slices.DeleteFunc(m.idlestFirst(), func(s *sandbox) bool { return s == op.sandbox })
		if m.couldFree(op.ctx, idle, c.bytes-free.room()) {
			m.evictUntil(op.ctx, idle, fits)
		}
		if op.ctx.Err() != nil {
			return context.Cause(op.ctx)
		} else if !fits() {
			return noMemory(op.current().Name, c.bytes, free)
		}
	}
	p.claims.grant(c)
	return nil
}

// untaken returns what sandboxes have been granted, and do not yet hold.
func (m *Manager) untaken(ctx context.Context, claims []claim) (bytes int64) {
	for _, c := range claims {
		if c.loaded.IsZero() {
			continue
		}
		returned := c.returned()
		if held := m.Engines.Of(c.op.sandbox.id).MemoryHeld(ctx, c.op.sandbox.id); held > 0 || !returned {
			bytes += max(0, c.bytes-held)
		}
	}
	return bytes
}

// couldFree keeps sandboxes from being put away for nothing.
func (m *Manager) couldFree(ctx context.Context, sandboxes []*sandbox, bytes int64) bool {
	for _, s := range sandboxes {
		// The host's kernel spends up to half as much again on one.
		if bytes -= m.Engines.Of(s.id).MemoryToGain(ctx, s.id) * 3 / 2; bytes <= 0 {
			return true
		}
	}
	return false
}

func noMemory(name string, need int64, free freeMemory) *api.Error {
	has, hint := units.FormatBytes(free.available)+" free", "free some memory (`lull ls --live` shows what each sandbox holds, and `lull hibernate` frees it)"
	if free.reserve > 0 {
		has += fmt.Sprintf(" and keeps %s in reserve", units.FormatBytes(free.reserve))
	}
	if free.available >= need {
		hint += ", or keep less with `lull config set " + settings.MemoryReserve + " SIZE`"
	}
	return api.Errorf(api.CodeNoMemory, "it needs %s of memory, but the host has %s, and no idle sandboxes can make up the rest", units.FormatBytes(need), has).WithHint("%s; then: lull start %s", hint, name)
}
