package lifecycle

import (
	"slices"
	"time"

	"lull/api"
)

// How long a shutdown waits after SIGTERM, and then after SIGKILL.
const (
	ShutdownGrace    = 30 * time.Second
	ShutdownPatience = 5 * time.Second
)

// Deadlines is how long each state in flight may last.
var Deadlines = map[api.State]time.Duration{
	api.Creating:      10 * time.Minute,
	api.BuildingImage: time.Hour,
	api.Scheduling:    10 * time.Minute,
	api.Starting:      2 * time.Minute,
	api.Pausing:       time.Minute,
	api.GoingToSleep:  15 * time.Minute,
	api.Hibernating:   15 * time.Minute,
	api.Waking:        2 * time.Minute,
	api.Stopping:      10 * time.Minute,
	api.Rebooting:     5 * time.Minute,
	api.Deleting:      30 * time.Minute,
}

// InFlight reports whether a state clears by itself.
func InFlight(state api.State) bool { return Deadlines[state] > 0 }

// Known reports whether there is such a state.
func Known(state api.State) bool { return InFlight(state) || slices.Contains(Resting, state) }

// Cancelable reports whether a stop cuts a state short. These are the stages
// before a first boot, in which there is nothing to lose.
func Cancelable(state api.State) bool {
	return state == api.Creating || state == api.BuildingImage || state == api.Scheduling
}

// Facts is what an engine finds of a sandbox.
type Facts struct {
	Alive bool // it has processes
	Saved bool // it has saved memory
}

// Settle returns the resting state that is true to the facts, for a sandbox that
// was in state when its operation failed, its machine died or its host did.
// origin is the last resting state that it was in.
func Settle(state, origin api.State, facts Facts) api.State {
	switch {
	case state == api.Deleted:
		return state
	case facts.Saved && facts.Alive:
		return api.Asleep
	case facts.Saved:
		return api.Hibernated
	case facts.Alive && origin == api.Paused && state != api.Waking:
		return api.Paused
	case facts.Alive:
		return api.Running
	case slices.Contains(off, state):
		return state
	}
	return api.Stopped
}

// AfterMain returns the state in which a run ends when its main command exits.
func AfterMain(exitCode int) api.State {
	if exitCode == 0 {
		return api.Completed
	}
	return api.Failed
}
