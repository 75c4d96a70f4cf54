package manager

import (
	"cmp"
	"context"

	"lull/api"
	"lull/internal/image"
	"lull/internal/policy"
	"lull/internal/settings"
	"lull/internal/store"
)

// chooseImage sets a new sandbox's image, and the memory that goes with that.
func (m *Manager) chooseImage(r *store.Sandbox, req api.CreateRequest) (err error) {
	r.MemoryMiB = m.Settings.Int(settings.LabMemoryMiB)
	r.Image, err = image.CleanName(cmp.Or(req.Image, m.Settings.Text(settings.DefaultImage)))
	return err
}

// admitAgent fills in a new sandbox's account, and refuses one that its agent could not work in.
// Nothing has been made yet.
func (m *Manager) admitAgent(_ context.Context, _ store.Sandbox, req api.CreateRequest) (api.Access, error) {
	return m.vault.ForNewSandbox(req.Access)
}

// recipe returns the way to make an agent image, or nil if name is not one.
func (m *Manager) recipe(string) image.Maker { return nil }

// modelHosts returns the hosts that a sandbox's agent talks to.
func (m *Manager) modelHosts(store.Sandbox) []policy.Rule { return nil }
