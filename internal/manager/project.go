package manager

import (
	"context"
	"maps"
	"path/filepath"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/store"
)

// SetProject durably replaces a sandbox's project record.
func (m *Manager) SetProject(ref string, p api.Project) (api.Project, error) {
	s, err := m.find(ref)
	if err != nil {
		return p, err
	}
	switch r := m.recordOf(s); {
	case r.State == api.Deleted:
		return p, lifecycle.Refusal("change", r.Name, r.State)
	case !filepath.IsAbs(p.Folder):
		return p, invalid("a project's folder is an absolute path, and %.100q is not", p.Folder).WithHint("lull up, in that folder")
	case r.Workspace != "" && r.Workspace != p.Folder:
		return p, api.Errorf(api.CodeRefused, "%s belongs to another folder, %s", r.Name, r.Workspace).WithHint("give the project another name")
	}
	p.Sandbox = s.id
	if err := m.Store.PutProject(p); err != nil {
		return p, explain("record the project", err, "lull doctor")
	}
	return p, nil
}

// ChangeEnv changes a sandbox's variables, for the commands that start from now on.
func (m *Manager) ChangeEnv(ctx context.Context, ref string, change api.EnvChange) (api.Sandbox, error) {
	return m.perform(ctx, ref, &operation{work: func(op *operation) error {
		r := op.current()
		if r.State == api.Deleted {
			return lifecycle.Refusal("change", r.Name, r.State)
		}
		env := map[string]string{}
		maps.Copy(env, r.Env)
		for _, name := range change.Unset {
			delete(env, name)
		}
		maps.Copy(env, change.Set)
		if err := checkEnv(env); err != nil {
			return err
		}
		if err := m.update(op.sandbox, func(r *store.Sandbox) { r.Env = env }); err != nil {
			return explain("change "+r.Name, err, "lull doctor")
		}
		m.accessChanged(op.sandbox)
		return nil
	}})
}
