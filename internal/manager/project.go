package manager

import (
	"context"
	"maps"
	"path/filepath"

	"lull/api"
	"lull/internal/dockerfile"
	"lull/internal/lifecycle"
	"lull/internal/settings"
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

// DockerfileImages lists the images that a Dockerfile names.
func DockerfileImages(text string) ([]string, error) {
	file, err := dockerfile.Parse(text)
	if err != nil {
		return nil, err
	}
	return file.Images()
}

// Onboarding says how far first-run set-up has come.
func (m *Manager) Onboarding() (api.Onboarding, error) {
	set, err := m.Store.Settings()
	o := api.Onboarding{Image: m.Settings.Text(settings.DefaultImage), Preparing: append([]api.Event{}, m.Images.Progress()...)}
	_, o.Chosen = set[settings.DefaultImage]
	_, o.Ready = m.Images.Current(o.Image)
	return o, err
}
