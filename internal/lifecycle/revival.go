package lifecycle

import (
	"slices"
	"time"

	"lull/api"
)

// A sandbox whose kernel dies MaxCrashes times within CrashWindow is left stopped.
const (
	MaxCrashes  = 5
	CrashWindow = 10 * time.Minute
)

// ReasonRestartPolicy is that of a start after a crash, for the processes that are always to run.
const ReasonRestartPolicy = "restart_policy"

// Crashed reports whether a state and its reason are those that a crash leaves.
func Crashed(state api.State, reason string) bool {
	return state == api.Stopped && (reason == api.ReasonHostCrashed || kernelDied(reason))
}

func kernelDied(reason string) bool {
	return reason == api.ReasonVMCrashed || reason == api.ReasonOutOfMemory
}

// MeantToRun reports whether a history, the oldest first, ends in a crash of a sandbox that
// nobody had stopped or put away. The host's own dozes do not count.
func MeantToRun(history []api.Transition) bool {
	if n := len(history); n == 0 || !Crashed(history[n-1].To, history[n-1].Reason) {
		return false
	}
	for _, t := range slices.Backward(history) {
		switch {
		case t.To == api.Running || t.To == api.Starting || t.To == api.Waking || t.To == api.Rebooting:
			return true
		case t.To == api.Stopping || t.Actor != api.ActorHost:
			return false
		case t.To == api.Stopped && (t.From == api.Asleep || t.From == api.Hibernated):
			// Its memory was retired, by a wake whose record a power cut took.
			return true
		}
	}
	return false
}

// Looping reports whether the kernel has died too often to be started again. A user's start
// begins the count anew.
func Looping(history []api.Transition) bool {
	crashes := 0
	for _, t := range slices.Backward(history) {
		if history[len(history)-1].Time.Sub(t.Time) > CrashWindow || t.To == api.Starting && t.Actor != api.ActorHost {
			break
		}
		if t.To == api.Stopped && kernelDied(t.Reason) {
			crashes++
		}
	}
	return crashes >= MaxCrashes
}

// ShowsIntent reports whether MeantToRun would be wrong if a power cut took this transition.
func ShowsIntent(from, to api.State) bool {
	return to == api.Starting || to == api.Stopping || to == api.Pausing || from == api.Paused || from == to
}
