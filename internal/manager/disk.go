package manager

import (
	"slices"

	"lull/api"
	"lull/internal/store"
)

// imageOf returns the build under a sandbox's disk. With no disk it is the one that the
// sandbox would get, or nothing.
func (m *Manager) imageOf(r store.Sandbox) (build store.Image) {
	if r.ImageBuild == "" {
		build, _ = m.Images.Current(r.Image)
	} else {
		build, _ = m.Images.Build(r.ImageBuild)
	}
	return build
}

// sessionOf returns the image's own terminal session, which `up` and `new` attach to.
func (m *Manager) sessionOf(r store.Sandbox) api.ProcessRequest {
	if agent := m.imageOf(r).Agent; agent != nil {
		return agent.Session
	}
	return api.ProcessRequest{Name: "shell"}
}

// mainCommand returns the command whose exit ends a run, if there is one.
func (m *Manager) mainCommand(r store.Sandbox) []string {
	if !r.Entrypoint {
		return r.Command
	}
	config := m.imageOf(r).Config
	if len(r.Command) > 0 {
		config.Cmd = r.Command
	}
	return slices.Concat(config.Entrypoint, config.Cmd)
}

// neededBuilds returns the builds that sandboxes and their points stand on, each with the sandboxes' names,
// which may repeat.
func (m *Manager) neededBuilds() map[string][]string {
	needed, names := map[string][]string{}, map[string]string{}
	need := func(build, name string) {
		if build != "" {
			needed[build] = append(needed[build], name)
		}
	}
	for _, s := range m.all() {
		if r := m.recordOf(s); r.State != api.Deleted {
			names[r.ID] = r.Name
			need(r.ImageBuild, r.Name)
		}
	}
	points, err := m.Store.Points("")
	for _, p := range points {
		if need(p.ImageBuild, names[p.Sandbox]); p.Pending != nil && p.Pending.Next != nil {
			need(p.Pending.Next.ImageBuild, names[p.Sandbox])
		}
	}
	if err != nil {
		// A point that cannot be read may need any.
		m.Images.Find(func(build store.Image) bool {
			need(build.Build, "")
			return false
		})
	}
	return needed
}

// ensureDisk gives a new sandbox its disk, building the image if need be.
func (op *operation) ensureDisk() (err error) {
	m, r := op.manager, op.current()
	if r.ImageBuild != "" {
		return nil
	}
	build, ready := m.Images.Current(r.Image)
	if !ready {
		op.enter(api.BuildingImage)
		if build, err = m.Images.Ensure(op.ctx, r.Image); err != nil {
			return err
		}
		op.enter(r.State)
	}
	release, err := m.Images.Pin(build.Build)
	if err != nil {
		return err
	}
	defer release()
	if err := op.engine().NewDisk(op.ctx, r.ID, build.Layers); err != nil {
		return err
	}
	// Were this lost, the next start would make the disk again, over the user's files.
	return m.update(op.sandbox, func(r *store.Sandbox) { r.ImageBuild = build.Build })
}
