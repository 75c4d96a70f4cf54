package manager

import (
	"cmp"
	"context"
	"slices"

	"lull/api"
	"lull/internal/agent"
	"lull/internal/image"
	"lull/internal/policy"
	"lull/internal/settings"
	"lull/internal/store"
)

// Agents describes the agents.
func (m *Manager) Agents() (all []api.Agent) {
	accounts := m.vault.Accounts()
	for _, a := range agent.All() {
		v := api.Agent{Name: a.Name, About: a.About, Providers: a.Providers()}
		v.Logins = slices.DeleteFunc(a.Providers(), func(name string) bool { return !a.Fits(api.Account{Provider: name, Kind: api.AccountLogin}) })
		v.Accounts, v.Account = a.Fitting(accounts)
		_, v.Ready = m.Images.Current(a.Name)
		all = append(all, v)
	}
	return all
}

// agentOf returns the agent in a sandbox's image, which need not have been built.
func (m *Manager) agentOf(r store.Sandbox) (agent.Agent, bool) {
	if held := m.imageOf(r).Agent; held != nil {
		return agent.Named(held.Name)
	}
	a, _, ok := agent.OfImage(r.Image)
	return a, ok
}

// chooseImage sets a new sandbox's image, and the memory that goes with that.
func (m *Manager) chooseImage(r *store.Sandbox, req api.CreateRequest) (err error) {
	r.MemoryMiB = m.Settings.Int(settings.LabMemoryMiB)
	r.Image, err = image.CleanName(cmp.Or(req.Image, m.Settings.Text(settings.DefaultImage)))
	return err
}

// admitAgent fills in a new sandbox's account, and refuses one that its agent could not work in.
// Nothing has been made yet.
func (m *Manager) admitAgent(_ context.Context, r store.Sandbox, req api.CreateRequest) (access api.Access, err error) {
	if a, ok := m.agentOf(r); ok {
		if req.Account, err = m.accountFor(a, req); err != nil {
			return access, err
		}
	}
	return m.vault.ForNewSandbox(req.Access)
}

// recipe returns the way to make an agent image, or nil if name is not one.
func (m *Manager) recipe(string) image.Maker { return nil }

// modelHosts returns the hosts that a sandbox's agent talks to.
func (m *Manager) modelHosts(r store.Sandbox) []policy.Rule {
	a, _ := m.agentOf(r)
	if _, account := m.vault.Granted(r.ID); account == "" {
		return slices.Concat(a.Hosts, a.SignInHosts)
	}
	return a.Hosts
}
