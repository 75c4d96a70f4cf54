package store

// Dozing is what is kept of a sandbox's timers.
type Dozing struct{}
