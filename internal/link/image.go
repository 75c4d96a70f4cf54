package link

// StateDisk is where the guest has its state disk.
const StateDisk = "/.lull-state"

// Image is what a sandbox's image says of its commands.
type Image struct {
	// User and Workdir are for a command that names none.
	User    string `json:"user,omitempty"`
	Workdir string `json:"workdir,omitempty"`
	// State lists the folders that are to be on the state disk. A boot heeds only the first.
	State []string `json:"state,omitempty"`
}
