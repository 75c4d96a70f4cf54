package manager

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/store"
	"lull/internal/usage"
)

// timingsDelay is how long timings wait to be written, which keeps that out of the action's way.
const timingsDelay = time.Second

// timings holds what has not yet been added to the store's.
type timings struct {
	// writing is held while some are on their way from here to there.
	writing sync.Mutex

	mu        sync.Mutex
	unwritten map[string]usage.Timings
}

func (m *Manager) addTiming(action string, t usage.Timings) {
	all := &m.ledger.timings
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.unwritten == nil {
		all.unwritten = map[string]usage.Timings{}
		time.AfterFunc(timingsDelay, m.writeTimings)
	}
	all.unwritten[action] = all.unwritten[action].Plus(t)
}

// timed times an action that is no transition: defer m.timed("fork", &err)(). A request that
// was wrong is not counted.
func (m *Manager) timed(action string, err *error) (done func()) {
	began := time.Now()
	return func() {
		if *err == nil || !slices.Contains([]api.Code{api.CodeInvalid, api.CodeNotFound, api.CodeExists, api.CodeWrongState}, api.AsError(*err).Code) {
			m.addTiming(action, usage.Timed(time.Since(began), *err != nil))
		}
	}
}

// actions names what is done in each state in flight.
var actions = map[api.State]string{
	api.Creating: "create", api.BuildingImage: "build_image", api.Starting: "start", api.Pausing: "pause", api.GoingToSleep: "sleep",
	api.Hibernating: "hibernate", api.Waking: "resume", api.Stopping: "stop", api.Rebooting: "restart", api.Deleting: "remove",
}

// timeTransition times the state in flight that a transition ends.
func (m *Manager) timeTransition(before, after store.Sandbox) {
	action := actions[before.State]
	switch verb := api.Verb(strings.TrimPrefix(before.Reason, "user_")); {
	case action == "":
		return
	case before.State == api.Waking && before.Origin != api.Paused:
		action = "wake_from_" + string(before.Origin)
	case (before.State == api.Stopping || before.State == api.Creating) && slices.Contains([]api.Verb{api.Reset, api.Rebuild, api.Revert}, verb):
		action = string(verb)
	}
	interrupted := after.Reason == api.ReasonHostCrashed || after.Reason == api.ReasonHostRecovered
	m.addTiming(action, usage.Timed(after.ChangedAt.Sub(before.ChangedAt), after.Error != "" || interrupted))
}

// writeTimings drops what the store cannot take.
func (m *Manager) writeTimings() {
	all := &m.ledger.timings
	all.writing.Lock()
	defer all.writing.Unlock()
	all.mu.Lock()
	changed := all.unwritten
	all.unwritten = nil
	all.mu.Unlock()
	if changed == nil {
		return
	}
	if written, err := m.Store.Timings(); err == nil {
		for action, t := range changed {
			changed[action] = written[action].Plus(t)
		}
		_ = m.Store.PutTimings(changed)
	}
}

// Metrics says how long each kind of action takes, and what the sandboxes hold.
func (m *Manager) Metrics(ctx context.Context) (api.Metrics, error) {
	metrics := api.Metrics{Actions: []api.ActionMetrics{}, Sandboxes: map[api.State]int{}}
	// A gauge that vanished at zero would read as its last value.
	for _, state := range slices.AppendSeq(slices.Clone(lifecycle.Resting), maps.Keys(lifecycle.Deadlines)) {
		metrics.Sandboxes[state] = 0
	}
	for _, s := range m.List(ctx, false) {
		metrics.Sandboxes[s.State]++
		metrics.MemoryBytes += s.MemoryBytes
	}
	all := &m.ledger.timings
	all.writing.Lock()
	defer all.writing.Unlock()
	sums, err := m.Store.Timings()
	all.mu.Lock()
	defer all.mu.Unlock()
	for action, t := range all.unwritten {
		sums[action] = sums[action].Plus(t)
	}
	for _, action := range slices.Sorted(maps.Keys(sums)) {
		metrics.Actions = append(metrics.Actions, sums[action].Metrics(action))
	}
	return metrics, err
}
