package api

import "time"

// Liveness says what a sandbox is doing, how it is, and what its timers will do.
type Liveness struct {
	Activity    Activity `json:"activity,omitempty" enum:"working,waiting,ready" doc:"Set while it runs. A sandbox that dozes can still be waiting."`
	Health      Health   `json:"health,omitempty" enum:"ok,connecting,saving_snapshot,repairing,unresponsive,disconnected" doc:"Set while it runs."`
	KeptAwakeBy []string `json:"kept_awake_by,omitempty" doc:"The work that keeps it from dozing now."`

	IdleSince  time.Time `json:"idle_since,omitzero"`
	DozesAt    time.Time `json:"dozes_at,omitzero" doc:"If it stays idle."`
	ShutdownAt time.Time `json:"shutdown_at,omitzero" doc:"If it stays idle."`
	WakeAt     time.Time `json:"wake_at,omitzero"`
}

// Activity is what a running sandbox is doing.
type Activity string

// The activities.
const (
	Working Activity = "working"
	Waiting Activity = "waiting" // its agent needs its user
	Ready   Activity = "ready"
)

// Health is how well a running sandbox answers its host.
type Health string

// The healths.
const (
	Healthy        Health = "ok"
	Connecting     Health = "connecting"      // a new host has not yet heard from it
	SavingSnapshot Health = "saving_snapshot" // it is frozen for a point or a fork
	Repairing      Health = "repairing"
	Unresponsive   Health = "unresponsive" // its guest is silent
	Disconnected   Health = "disconnected" // the link to its guest is broken
)
