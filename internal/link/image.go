package link

const (
	// StateDisk is where the guest has its state disk.
	StateDisk = "/.lull-state"
	// OwnFolder holds the AgentFiles that are in no state folder.
	OwnFolder = StateDisk + "/lull"
)

// Image is what a sandbox's image says of its commands.
type Image struct {
	// User and Workdir are for a command that names none.
	User    string `json:"user,omitempty"`
	Workdir string `json:"workdir,omitempty"`
	// State lists the folders that are to be on the state disk, with ~ for User's home. A boot
	// heeds only the first.
	State []string `json:"state,omitempty"`
}

// AgentFile is a file that the host keeps on the state disk, for the sandbox's agent.
type AgentFile struct {
	// Name is a path in State, which is one of Image.State, or else in OwnFolder.
	State      string `json:"state,omitempty"`
	Name       string `json:"name"`
	Text       string `json:"text"`
	Executable bool   `json:"executable,omitempty"`
	// Carried marks a copy of a file of the user's. A change inside stands until Text changes.
	Carried bool `json:"carried,omitempty"`
}
