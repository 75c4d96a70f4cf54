package api

// Upgrade says how a sandbox stands with this build of Lull.
type Upgrade struct{}
