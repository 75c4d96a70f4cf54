package link

// Pulse answers a request for one.
type Pulse struct{}
