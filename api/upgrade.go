package api

// Upgrade says how a sandbox stands with this build of Lull.
type Upgrade struct {
	Build         string   `json:"build,omitempty" doc:"The build of Lull that its programs run on."`
	RestartBrings []string `json:"restart_brings,omitempty" enum:"newer_guest,newer_engine" doc:"What a restart would bring it."`
	Unrestorable  string   `json:"unrestorable,omitempty" doc:"Why its saved memory could not be restored. A restart gives that up, and keeps the files."`
}

// What a restart can bring.
const (
	NewerGuest  = "newer_guest"
	NewerEngine = "newer_engine"
)

// Version places a build of Lull among others. Every build must read it alike.
type Version struct {
	_         struct{} `additionalProperties:"true"`
	Build     string   `json:"build"`
	Committed int64    `json:"committed" doc:"When its source was committed, in Unix seconds; 0 if unknown."`
	Installed int64    `json:"installed" doc:"When the lull command's file was written, in Unix microseconds. It orders the builds of one commit."`
}

// HandOverPath is the call, under /v1, that takes a newer Version and has the host make way for it.
const HandOverPath = "/host/handover"

// SavedMemory is that of a sandbox, or of one of its points.
type SavedMemory struct {
	ID    string `json:"id" doc:"The sandbox's."`
	Name  string `json:"name" doc:"The sandbox's."`
	Point string `json:"point,omitempty"`
}

func (s SavedMemory) String() string {
	if s.Point == "" {
		return s.Name
	}
	return s.Name + ", point " + s.Point
}
