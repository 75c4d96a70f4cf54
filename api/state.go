// Package api holds the types that travel over Lull's HTTP API.
package api

// State is where a sandbox is in its lifecycle.
type State string

// The states in which a sandbox rests.
const (
	Running    State = "running"
	Paused     State = "paused"
	Asleep     State = "asleep"
	Hibernated State = "hibernated"
	Stopped    State = "stopped"
	Completed  State = "completed"
	Failed     State = "failed"
	Errored    State = "error"
	Deleted    State = "deleted"
)

// The states in flight. Each has a deadline and clears by itself.
const (
	Creating      State = "creating"
	BuildingImage State = "building_image"
	Scheduling    State = "scheduling"
	Starting      State = "starting"
	Pausing       State = "pausing"
	GoingToSleep  State = "going_to_sleep"
	Hibernating   State = "hibernating"
	Waking        State = "waking"
	Stopping      State = "stopping"
	Rebooting     State = "rebooting"
	Deleting      State = "deleting"
)

// Ended reports whether a run ended by itself or the sandbox is gone: the states
// that lists hide unless asked.
func (s State) Ended() bool { return s == Completed || s == Failed || s == Errored || s == Deleted }

// Verb is something that can be asked of a sandbox.
type Verb string

// The verbs.
const (
	Start     Verb = "start"
	Pause     Verb = "pause"
	Resume    Verb = "resume"
	Sleep     Verb = "sleep"
	Hibernate Verb = "hibernate"
	Wake      Verb = "wake"
	Stop      Verb = "stop"
	Restart   Verb = "restart"
	Reset     Verb = "reset"
	Rebuild   Verb = "rebuild"
	Repair    Verb = "repair"
	Revert    Verb = "revert"
	Remove    Verb = "rm"
)

// Reasons for a transition. One that a user asked for is "user_" and the verb.
const (
	ReasonMainExited    = "main_exited"
	ReasonVMCrashed     = "vm_crashed"
	ReasonOutOfMemory   = "out_of_memory"
	ReasonHostCrashed   = "host_crashed"
	ReasonHostRecovered = "host_recovered"
	ReasonHostStop      = "host_stop"
	ReasonTraffic       = "traffic"
	ReasonIdleTimeout   = "idle_timeout"
	ReasonIdleShutdown  = "idle_shutdown"
	ReasonWakeTime      = "wake_time"
	ReasonLowMemory     = "memory_pressure"
	ReasonCanceled      = "canceled"
)

// ActorHost is the actor of a transition that nobody asked for.
const ActorHost = "host"
