// Package lifecycle is the one table of what can happen to a sandbox. The manager,
// the API's list of actions and the table in docs/lifecycle.md all come from it.
// It does no I/O.
package lifecycle

import (
	"slices"

	"lull/api"
)

// Action is the work that a transition takes.
type Action string

// The actions.
const (
	Nothing      Action = "nothing"
	Boot         Action = "boot"
	Freeze       Action = "freeze"
	Thaw         Action = "thaw"
	Save         Action = "save"
	SaveAndKill  Action = "save, then end the processes"
	Kill         Action = "end the processes"
	Restore      Action = "restore"
	Shutdown     Action = "shut down"
	Reboot       Action = "shut down, then boot"
	ReplaceDisk  Action = "shut down, then replace the disk"
	DestroyFiles Action = "end the processes, then free the disk"
)

// Rule is one row of the table.
type Rule struct {
	Verb   api.Verb
	From   []api.State
	Via    api.State
	To     api.State
	Action Action
}

var (
	live = []api.State{api.Running, api.Paused, api.Asleep, api.Hibernated}
	off  = []api.State{api.Stopped, api.Completed, api.Failed, api.Errored}

	// Resting is every state that is not in flight.
	Resting = slices.Concat(live, off, []api.State{api.Deleted})
)

func only(states ...api.State) []api.State { return states }

// Table holds every change that can be asked for. A state's way back comes first.
var Table = []Rule{
	{api.Resume, only(api.Paused), api.Waking, api.Running, Thaw},
	{api.Wake, only(api.Asleep), api.Waking, api.Running, Thaw},
	{api.Wake, only(api.Hibernated), api.Waking, api.Running, Restore},
	{api.Start, off, api.Starting, api.Running, Boot},
	{api.Start, only(api.Paused, api.Asleep), api.Waking, api.Running, Thaw},
	{api.Start, only(api.Hibernated), api.Waking, api.Running, Restore},
	{api.Pause, only(api.Running), api.Pausing, api.Paused, Freeze},
	{api.Sleep, only(api.Running, api.Paused), api.GoingToSleep, api.Asleep, Save},
	{api.Hibernate, only(api.Running, api.Paused), api.Hibernating, api.Hibernated, SaveAndKill},
	{api.Hibernate, only(api.Asleep), api.Hibernating, api.Hibernated, Kill},
	{api.Stop, live, api.Stopping, api.Stopped, Shutdown},
	{api.Restart, live, api.Rebooting, api.Running, Reboot},
	{api.Restart, off, api.Starting, api.Running, Boot},
	{api.Reset, live, api.Stopping, api.Stopped, ReplaceDisk},
	{api.Reset, off, api.Creating, api.Stopped, ReplaceDisk},
	{api.Rebuild, live, api.Stopping, api.Stopped, ReplaceDisk},
	{api.Rebuild, off, api.Creating, api.Stopped, ReplaceDisk},
	{api.Remove, slices.Concat(live, off), api.Deleting, api.Deleted, DestroyFiles},
}

// Plan returns the rule for a verb in a resting state. A verb that asks for the
// state the sandbox is in gets a rule whose Action is Nothing. So does a stop of
// a sandbox that is already off.
func Plan(verb api.Verb, from api.State) (rule Rule, ok bool) {
	already := verb == api.Stop && slices.Contains(off, from)
	for _, r := range Table {
		if r.Verb == verb && slices.Contains(r.From, from) {
			return r, true
		}
		already = already || r.Verb == verb && r.To == from
	}
	return Rule{Verb: verb, To: from, Action: Nothing}, already
}

// Actions returns the verbs that would change a sandbox's state.
func Actions(state api.State) []api.Verb {
	switch {
	case Cancelable(state):
		return []api.Verb{api.Stop, api.Remove}
	case InFlight(state):
		return []api.Verb{api.Remove}
	}
	verbs := []api.Verb{}
	for _, r := range Table {
		if slices.Contains(r.From, state) {
			verbs = append(verbs, r.Verb)
		}
	}
	if state == api.Errored || state == api.Deleted {
		verbs = append(verbs, api.Repair)
	}
	return verbs
}

// Live reports whether a sandbox in a resting state has programs.
func Live(state api.State) bool { return slices.Contains(live, state) }

// Refusal explains why verb does not fit a sandbox's state.
func Refusal(verb api.Verb, name string, state api.State) *api.Error {
	err := api.Errorf(api.CodeWrongState, "cannot %s %s: it is %s", verb, name, state)
	if state == api.Errored {
		err.Message = "cannot " + string(verb) + " " + name + ": its last start failed"
	}
	if state == api.Deleted {
		return err.WithHint("to make a fresh one like it: lull repair %s", name)
	}
	return err.WithHint("lull %s %s", Actions(state)[0], name)
}
