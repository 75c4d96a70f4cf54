package api

// Activity is what a running sandbox is doing.
type Activity string

// The activities.
const (
	Working Activity = "working"
	Waiting Activity = "waiting" // its agent needs its user
	Ready   Activity = "ready"
)
