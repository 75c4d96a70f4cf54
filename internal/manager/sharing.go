package manager

import (
	"lull/api"
	"lull/internal/store"
	"lull/internal/workspace"
)

// setSharing checks a new sandbox's options for its shared folder, and records them.
func setSharing(r *store.Sandbox, req api.CreateRequest) (err error) {
	shared := req.Workspace != "" || req.ProjectFolder
	if req.AllowGitHooks && !shared {
		return needsFolder("allow-git-hooks")
	}
	r.AllowGitHooks = req.AllowGitHooks
	r.Local, err = cleanLocal(req.Local, shared)
	return err
}

// cleanLocalChange checks the list that req has for r, if any, and tidies it.
func cleanLocalChange(req *api.SetRequest, r store.Sandbox) error {
	if req.Local == nil {
		return nil
	}
	local, err := cleanLocal(*req.Local, r.Workspace != "")
	req.Local = &local
	return err
}

func cleanLocal(local []string, shared bool) ([]string, error) {
	if len(local) > 0 && !shared {
		return nil, needsFolder("local")
	}
	return workspace.CleanLocal(local)
}

func needsFolder(option string) error {
	return invalid("--%s is for a shared folder, and an isolated sandbox has none", option).WithHint("leave it out, or create the sandbox with --workspace DIR")
}
