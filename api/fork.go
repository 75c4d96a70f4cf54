package api

// ForkRequest makes copies of a sandbox. If that shares a folder, it needs one of Workspace,
// Worktree and Isolated.
type ForkRequest struct {
	Name      string `json:"name" minLength:"1" doc:"With a count, the forks are NAME-1, NAME-2 and so on."`
	Count     *int   `json:"count,omitempty"`
	DiskOnly  bool   `json:"disk_only,omitempty" doc:"Leave out the memory, and boot afresh."`
	FromPoint string `json:"from_point,omitempty"`
	Workspace string `json:"workspace,omitempty" doc:"An absolute host path to share."`
	Worktree  bool   `json:"worktree,omitempty" doc:"Share a copy of the project, on a branch of its own, in the projects folder."`
	Isolated  bool   `json:"isolated,omitempty"`
}

// MaxForks bounds a ForkRequest's count.
const MaxForks = 64

// Diff is what a fork has changed in its checkout, committed or not, since it was made.
type Diff struct {
	Sandbox   string     `json:"sandbox"`
	Workspace string     `json:"workspace"`
	Branch    string     `json:"branch"`
	Files     []FileDiff `json:"files"`
	Patch     string     `json:"patch,omitempty" doc:"In git's format, if it was asked for."`
	Truncated bool       `json:"truncated,omitempty" doc:"Whether the patch is cut short."`
}

// FileDiff counts the lines that changed in one file.
type FileDiff struct {
	Path    string `json:"path"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	Binary  bool   `json:"binary,omitempty"`
}
