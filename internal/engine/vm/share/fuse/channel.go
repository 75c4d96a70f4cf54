package fuse

// Each message between a keeper and its guest's init starts with one of these bytes.
const (
	// Kernel has a request from the guest's kernel, or for it a reply or a notification that cannot wait.
	Kernel byte = iota + 1
	// Stale has a serial, and then notifications. The init sends the serial back once it has given
	// them to its kernel.
	Stale
	// Prune asks the init to have its kernel forget all that no program holds.
	Prune
	// Watch has a WatchIn from the init, or the keeper's WatchOut.
	Watch
	// Unwatch has the id of a watch that the guest no longer needs.
	Unwatch
	// Events has, for each, an Event and a name that ends in NUL.
	Events
	// Handover has part of a server's saved state, for a guest that is to serve itself.
	Handover
)

// WatchIn asks for the host's inotify events of a node.
type WatchIn struct {
	Node    uint64
	Mask, _ uint32
}

// WatchOut answers a WatchIn. The init has only one unanswered.
type WatchOut struct {
	Watch    uint64
	Errno, _ uint32
}

// Event is the fixed part of a control.Event.
type Event struct {
	Watch        uint64
	Mask, Cookie uint32
}
