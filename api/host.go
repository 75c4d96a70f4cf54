package api

import "time"

// HostStatus describes the store's host.
type HostStatus struct {
	Running     bool          `json:"running"`
	PID         int           `json:"pid" doc:"0 if no host is running."`
	Store       string        `json:"store"`
	Build       string        `json:"build"`
	StartedAt   time.Time     `json:"started_at,omitzero"`
	Sandboxes   map[State]int `json:"sandboxes" doc:"How many are in each state."`
	MemoryBytes int64         `json:"memory_bytes" doc:"Held by all sandboxes."`
	LastEvent   uint64        `json:"last_event" doc:"The serial of the latest event."`
}

// HostStopped sums up what a stopping host did.
type HostStopped struct {
	Hibernated []string          `json:"hibernated"`
	Failed     map[string]string `json:"failed" doc:"Why each of these sandboxes could not be saved. They run on."`
}

// Event is something that the host did.
type Event struct {
	Serial uint64    `json:"serial" doc:"Counts this host's events from 1."`
	Type   EventType `json:"type"`
	Time   time.Time `json:"time"`

	// For a transition.
	ID     string `json:"id,omitempty"`
	Name   string `json:"name,omitempty"`
	From   State  `json:"from,omitempty"`
	To     State  `json:"to,omitempty"`
	Reason string `json:"reason,omitempty"`
	Actor  string `json:"actor,omitempty"`

	// For a change of activity or of health, with ID and Name. Message is what an agent is waiting for.
	Activity Activity `json:"activity,omitempty"`
	Health   Health   `json:"health,omitempty"`

	// For progress. A bridge has ID, Name and Message: the link, or the size of the copy.
	// So has a message: its id and its state.
	Image   string `json:"image,omitempty"`
	Message string `json:"message,omitempty"`
}

// EventType tells events apart.
type EventType string

// The event types.
const (
	EventTransition EventType = "transition"
	EventActivity   EventType = "activity"
	EventHealth     EventType = "health"
	EventProgress   EventType = "progress"
	EventLinkOpened EventType = "link_opened"
	EventCopied     EventType = "copied"
	EventMessage    EventType = "message"
)

// Setting is one key of the configuration.
type Setting struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Default string `json:"default"`
	About   string `json:"about"`
}

// Check is one finding of the doctor.
type Check struct {
	Name   string      `json:"name"`
	Status CheckStatus `json:"status"`
	Detail string      `json:"detail"`
	Fix    string      `json:"fix,omitempty"`
}

// CheckStatus grades a Check.
type CheckStatus string

// A warning leaves sandboxes usable. A failure does not.
const (
	CheckOK      CheckStatus = "ok"
	CheckWarning CheckStatus = "warning"
	CheckFailed  CheckStatus = "failed"
)

// Pruned names the deleted sandboxes whose records were dropped.
type Pruned struct {
	Pruned []string `json:"pruned"`
}
