package project

import (
	"maps"
	"slices"

	"lull/api"
)

// The calls that carry out a plan. Each is empty if there is nothing for it to do.

// CreateRequest makes the sandbox that f describes, stopped, with all but its ports and processes.
func (f *File) CreateRequest(name string) api.CreateRequest {
	req := api.CreateRequest{
		Name: name, Image: f.Image, AgentChoice: api.AgentChoice{Agent: f.Agent, Base: f.Base}, Start: new(false),
		CPUs: ifChanged(0, f.CPUs), MemoryMiB: ifChanged(0, f.MemoryMiB), DiskMiB: ifChanged(0, f.DiskMiB), Idle: f.Idle, ShutdownAfter: f.ShutdownAfter,
		Network: f.Network, Allow: f.Allow, Deny: f.Deny, Access: f.Access, SSHAgent: f.SSHAgent, Sharing: f.Sharing, Env: f.Env,
	}
	if !f.Isolated {
		req.Workspace = f.Folder()
	}
	return req
}

func ifChanged[T comparable](have, want T) *T {
	if have == want {
		return nil
	}
	return &want
}

// SetRequest changes the single values.
func (p *Plan) SetRequest() api.SetRequest {
	have, want := p.Have, p.Want
	req := api.SetRequest{
		Name: ifChanged(have.Name, want.Name), CPUs: ifChanged(have.CPUs, want.CPUs), MemoryMiB: ifChanged(have.MemoryMiB, want.MemoryMiB),
		DiskMiB: ifChanged(have.DiskMiB, want.DiskMiB), Idle: ifChanged(have.Idle, want.Idle), ShutdownAfter: ifChanged(have.ShutdownAfter, want.ShutdownAfter),
		Network: ifChanged(have.Network, want.Network), SSHAgent: ifChanged(have.SSHAgent, want.SSHAgent),
	}
	if !slices.Equal(have.Local, want.Local) {
		req.Local = new(append([]string{}, want.Local...))
	}
	return req
}

// NetworkChange changes the rules. A new denial drops the allowances that it covers, so those that
// are to stay are allowed again.
func (p *Plan) NetworkChange() api.NetworkChange {
	have, want := p.Have, p.Want
	change := api.NetworkChange{Forget: slices.Concat(without(have.Allow, want.Allow), without(have.Deny, want.Deny)), Deny: without(want.Deny, have.Deny)}
	for _, rule := range want.Allow {
		if !slices.Contains(have.Allow, rule) || covered(rule, change.Deny) {
			change.Allow = append(change.Allow, rule)
		}
	}
	return change
}

// Ports returns the ports of the host to close, and then those to open, as ParsePort takes them.
func (p *Plan) Ports() (remove []int, add []string) {
	for _, port := range without(p.Have.Ports, p.Want.Ports) {
		remove = append(remove, portOf(port).HostPort)
	}
	return remove, without(p.Want.Ports, p.Have.Ports)
}

// Secrets returns those to revoke and those to grant.
func (p *Plan) Secrets() (revoke, grant []string) {
	return without(p.Have.Secrets, p.Want.Secrets), without(p.Want.Secrets, p.Have.Secrets)
}

// EnvChange changes the variables.
func (p *Plan) EnvChange() api.EnvChange {
	return api.EnvChange{Unset: without(slices.Sorted(maps.Keys(p.Have.Env)), slices.Collect(maps.Keys(p.Want.Env))), Set: changedIn(p.Want.Env, p.Have.Env)}
}
