package api

// Sharing is how a sandbox shares its folder. An isolated sandbox has none of it.
type Sharing struct {
	AllowGitHooks bool `json:"allow_git_hooks,omitempty" doc:"The guest may write git hooks and settings that the host's git would run."`
}
