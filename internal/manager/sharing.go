package manager

import (
	"lull/api"
	"lull/internal/store"
)

// setSharing checks a new sandbox's options for its shared folder, and records them.
func setSharing(r *store.Sandbox, req api.CreateRequest) error {
	if req.AllowGitHooks && req.Workspace == "" && !req.ProjectFolder {
		return needsFolder("allow-git-hooks")
	}
	r.Sharing = req.Sharing
	return nil
}

func needsFolder(option string) error {
	return invalid("--%s is for a shared folder, and an isolated sandbox has none", option).WithHint("leave it out, or create the sandbox with --workspace DIR")
}
