package agent

// OwnFiles says which of a user's files for an agent may be carried into a sandbox.
type OwnFiles struct {
	// Folder holds them, inside and on the host, where Variable may name another.
	Folder   string `json:"folder"`
	Variable string `json:"variable"`
	// Carried lists the files and folders that may be chosen. None is for credentials.
	Carried []string `json:"carried"`
	// Dropped lists the settings that would be wrong in a sandbox.
	Dropped []string `json:"dropped"`
}
