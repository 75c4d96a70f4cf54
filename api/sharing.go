package api

// Sharing is how a sandbox shares its folder. An isolated sandbox has none of it.
type Sharing struct {
	Local         []string `json:"local,omitempty" doc:"Subfolders that are on the root disk, as paths from the top of the shared folder."`
	AllowGitHooks bool     `json:"allow_git_hooks,omitempty" doc:"The guest may write git hooks and settings that the host's git would run."`
}
