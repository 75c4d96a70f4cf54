package manager

import (
	"cmp"
	"context"

	"lull/internal/image"
	"lull/internal/policy"
	"lull/internal/registries"
	"lull/internal/settings"
	"lull/internal/store"
)

// registries returns where a sandbox's packages come from, and the variables that point its
// package managers there. It starts no process unless the host's own have changed.
func (m *Manager) registries(ctx context.Context, r store.Sandbox) (list []policy.Registry, env []string) {
	// What a stranger's image names is not trusted, so it gets those of Lull's own.
	lab, _ := m.Images.Current(image.Lab)
	answer := m.learner.Current(ctx, registries.Query{ImageBuild: cmp.Or(m.imageOf(r).Baked, lab.Baked), Setting: m.Settings.Text(settings.Registries), ReadOnly: m.sizes.observing})
	return answer.Registries, answer.Env
}

// distrustFolders keeps the host from running what is in these sandboxes' shared folders, or
// in the projects folder. It must come before any of them runs.
func (m *Manager) distrustFolders(records ...store.Sandbox) {
	var folders []string
	for _, r := range records {
		if r.Workspace != "" {
			folders = append(folders, r.Workspace)
		}
	}
	if len(folders) == 0 {
		return
	}
	if projects, err := m.Settings.Folder(settings.ProjectsDir); err == nil {
		// One that may not be shared whole, such as the home folder, holds the user's own programs too.
		if projects, err = m.policy.Resolve(projects); err == nil {
			folders = append(folders, projects)
		}
	}
	m.exposed.Add(folders...)
}
