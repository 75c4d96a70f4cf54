package manager

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"lull/api"
	"lull/internal/lifecycle"
)

// To ask what memory a sandbox holds wakes its keeper. A list asks fewMachines of them whatever
// that takes, and others for askFor, the stalest first. For the rest it shows their last answers.
const fewMachines, askFor = 32, 15 * time.Millisecond

// readings holds each machine's last answer, by its sandbox's id.
type readings struct {
	mu   sync.Mutex
	byID map[string]reading
}

type reading struct {
	bytes int64
	at    time.Time
}

func mayHoldMemory(state api.State) bool {
	return lifecycle.InFlight(state) || lifecycle.Live(state) && state != api.Hibernated
}

func (m *Manager) askMemory(ctx context.Context, v *api.Sandbox) {
	held := &m.sizes.held
	if mayHoldMemory(v.State) {
		v.MemoryBytes = m.Engines.Of(v.ID).MemoryHeld(ctx, v.ID)
	}
	held.mu.Lock()
	defer held.mu.Unlock()
	if held.byID == nil {
		held.byID = map[string]reading{}
	}
	if delete(held.byID, v.ID); v.MemoryBytes > 0 {
		held.byID[v.ID] = reading{v.MemoryBytes, time.Now()}
	}
}

func (m *Manager) listMemory(ctx context.Context, views []api.Sandbox) {
	m.sizes.held.mu.Lock()
	last := maps.Clone(m.sizes.held.byID)
	m.sizes.held.mu.Unlock()
	var holders []*api.Sandbox
	for i := range views {
		if v := &views[i]; mayHoldMemory(v.State) {
			if holders = append(holders, v); last[v.ID].at.Before(v.ChangedAt) {
				delete(last, v.ID)
			}
		}
	}
	slices.SortFunc(holders, func(a, b *api.Sandbox) int { return last[a.ID].at.Compare(last[b.ID].at) })
	var group errgroup.Group
	group.SetLimit(16)
	began := time.Now()
	for i, v := range holders {
		if known, ok := last[v.ID]; ok && i >= fewMachines && time.Since(began) > askFor {
			v.MemoryBytes = known.bytes
			continue
		}
		group.Go(func() error {
			m.askMemory(ctx, v)
			return nil
		})
	}
	_ = group.Wait()
}
