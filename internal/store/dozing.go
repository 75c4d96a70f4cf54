package store

import (
	"time"

	"lull/api"
)

// Dozing is what a sandbox's timers go by, and what must be known of it while it is away.
type Dozing struct {
	ShutdownAfter string    `json:"shutdown_after,omitempty"`
	WakeAt        time.Time `json:"wake_at,omitzero"`
	// IdleSince is when it last worked, as of the last time that the host put it away for idleness.
	IdleSince time.Time `json:"idle_since,omitzero"`
	// Waiting says that its agent needs its user.
	Waiting bool `json:"waiting,omitempty"`
	// Revoked is what it had been granted when it was removed, for a repair to give back.
	Revoked api.Access `json:"revoked,omitzero"`
}
