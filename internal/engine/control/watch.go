package control

// What a keeper and its sentry say about the guest's inotify watches in the workspace.
const (
	// OpNotify brings events to a sentry, frozen or not.
	OpNotify Op = "notify"
	// OpWatch goes to the keeper, on the watch socket. Its reply has the watch's id.
	OpWatch Op = "watch"
	// OpUnwatch goes the same way, and has no reply.
	OpUnwatch Op = "unwatch"
)

// Watch is a request's watch: a new one's path and mask, or an old one's id.
type Watch struct {
	ID   uint64 `json:"id,omitempty"`
	Path []byte `json:"path,omitempty"`
	Mask uint32 `json:"mask,omitempty"`
}

// Event is an inotify event. IN_IGNORED means that the file is deleted and its watch
// has ended. IN_Q_OVERFLOW is for every watcher.
type Event struct {
	Watch  uint64 `json:"w,omitempty"`
	Mask   uint32 `json:"m"`
	Cookie uint32 `json:"c,omitempty"`
	Name   []byte `json:"n,omitempty"`
}

// Fitting returns how many of the first events fit in one request.
func Fitting(events []Event) int {
	const fixed = 80 // bytes of JSON in an event, at most, beside its name
	room := maxMessage - fixed
	for i, e := range events {
		if room -= fixed + len(e.Name)*4/3; room < 0 {
			return i
		}
	}
	return len(events)
}
