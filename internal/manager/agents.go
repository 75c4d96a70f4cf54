package manager

import (
	"cmp"
	"context"
	"slices"
	"strings"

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
		_, v.Skipped = m.carry(a)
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
	if req.Rebuild && req.UseCurrent != nil && *req.UseCurrent {
		return invalid("--rebuild and --use-current exclude each other").WithHint("give only one")
	}
	name := cmp.Or(req.Image, m.Settings.Text(settings.DefaultImage))
	switch _, known := agent.Named(req.Agent); {
	case req.Agent == "" && req.Base == "":
	case req.Agent == "":
		return invalid("a base is for an agent").WithHint("add --agent %s, or use --image in place of --base", agent.All()[0].Name)
	case !known:
		return invalid("there is no agent %.60q; there are %s", req.Agent, strings.Join(agent.Names(), ", ")).WithHint("--agent %s", agent.All()[0].Name)
	case req.Image != "":
		return invalid("an image and an agent exclude each other").WithHint("to install the agent on that image, use --base in place of --image")
	default:
		name = req.Agent + "+" + cmp.Or(req.Base, image.Lab)
	}
	if r.Image, err = settings.ImageName(name); err != nil {
		return err
	}
	r.MemoryMiB = m.usualMemoryMiB(*r)
	return nil
}

// usualMemoryMiB follows the setting of a sandbox's image, or else of the nearest that it is made
// from. An agent follows no base that lacks one.
func (m *Manager) usualMemoryMiB(r store.Sandbox) int {
	mib, set := m.Settings.MemoryMiB(r.Image)
	if set {
		return mib
	}
	build := m.imageOf(r)
	from, found := m.Images.Find(func(other store.Image) bool {
		under := len(other.Layers) <= len(build.Layers) && slices.Equal(other.Layers, build.Layers[:len(other.Layers)])
		if !under || other.Name == "" || (other.Agent == nil) != (build.Agent == nil) {
			return false
		}
		_, set := m.Settings.MemoryMiB(other.Name)
		return set
	})
	if found {
		mib, _ = m.Settings.MemoryMiB(from.Name)
	} else if a, ok := m.agentOf(r); ok {
		mib, _ = m.Settings.MemoryMiB(a.Name)
	}
	return mib
}

// admitAgent fills in a new sandbox's account, and refuses one that its agent could not work in.
// Nothing has been made yet.
func (m *Manager) admitAgent(ctx context.Context, r store.Sandbox, req api.CreateRequest) (access api.Access, err error) {
	a, ok := m.agentOf(r)
	if !ok {
		return m.vault.ForNewSandbox(req.Access)
	}
	// Nobody should answer a question, or wait for a build, only to be refused.
	if _, base, _ := agent.OfImage(r.Image); base != "" {
		err = m.checkBase(a, base)
	}
	if err = cmp.Or(err, m.checkNameFree(r.Name)); err != nil {
		return access, err
	}
	if req.Account, err = m.accountFor(a, req); err != nil {
		return access, err
	}
	if access, err = m.vault.ForNewSandbox(req.Access); err != nil {
		return access, err
	}
	return access, m.settleAge(ctx, r.Image, req.AgentChoice)
}

// modelHosts returns the hosts that a sandbox's agent talks to.
func (m *Manager) modelHosts(r store.Sandbox) []policy.Rule {
	a, _ := m.agentOf(r)
	if _, account := m.vault.Granted(r.ID); account == "" {
		return slices.Concat(a.Hosts, a.SignInHosts)
	}
	return a.Hosts
}
