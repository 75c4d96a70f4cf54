package project

import (
	"cmp"
	"maps"
	"slices"

	"lull/api"
	"lull/internal/policy"
)

// State is what a sandbox has, in the words of a file that leaves nothing to the defaults.
type State = api.ProjectSpec

// Defaults is what the user's settings give a sandbox that asks for nothing.
type Defaults struct {
	State
	// Images are those that need no question: the default, and Lull's own.
	Images []string
	// Exposed says that a sandbox could have written the file.
	Exposed bool
	// Sudo says that a sandbox's user can be root inside anyway.
	Sudo bool
	// SignsIn says that a sandbox which loses its account gains the hosts at which its agent signs in.
	SignsIn bool
}

// StateOf describes a sandbox.
func (d Defaults) StateOf(s api.Sandbox, network api.Network) State {
	state := State{
		Name: s.Name, CPUs: s.CPUs, MemoryMiB: s.MemoryMiB, DiskMiB: s.DiskMiB,
		Idle: cmp.Or(s.Idle, d.Idle), ShutdownAfter: cmp.Or(s.ShutdownAfter, d.ShutdownAfter),
		Network: network.Mode, Allow: network.Allow, Deny: network.Deny,
		Access:   api.Access{Secrets: s.Secrets, Account: cmp.Or(s.Account, api.NoAccount)},
		SSHAgent: s.SSHAgent, Isolated: s.Isolated, Sharing: s.Sharing, Env: s.Env,
	}
	for _, p := range s.Ports {
		state.Ports = append(state.Ports, portText(p))
	}
	return state
}

// Plan takes a sandbox from one state to another.
type Plan struct {
	Have, Want State
	// Owned is for the project's record, once the plan is carried out.
	Owned []string
}

// Create plans a new sandbox, from the defaults.
func (d Defaults) Create(file api.ProjectSpec) Plan {
	p := d.Update(api.Project{}, file, d.State)
	p.Have.Name, p.Want.ProjectImage = p.Want.Name, file.ProjectImage
	p.Want.Isolated, p.Want.AllowGitHooks = file.Isolated, file.AllowGitHooks
	return p
}

// Update plans what has changed in the file since it was last applied. So what the user has done by
// hand stands until the file changes that very thing, and the file removes only what it added.
func (d Defaults) Update(record api.Project, file api.ProjectSpec, have State) Plan {
	last := record.Applied
	have.Processes = last.Processes
	p := Plan{Have: have, Want: have, Owned: slices.Clone(record.Owned)}
	want := &p.Want

	want.Name = mergeValue(have.Name, last.Name, file.Name, have.Name)
	want.CPUs = mergeValue(have.CPUs, last.CPUs, file.CPUs, d.CPUs)
	want.MemoryMiB = mergeValue(have.MemoryMiB, last.MemoryMiB, file.MemoryMiB, d.MemoryMiB)
	want.DiskMiB = mergeValue(have.DiskMiB, last.DiskMiB, file.DiskMiB, 0)
	want.Idle = mergeValue(have.Idle, last.Idle, file.Idle, d.Idle)
	want.ShutdownAfter = mergeValue(have.ShutdownAfter, last.ShutdownAfter, file.ShutdownAfter, d.ShutdownAfter)
	want.Network = mergeValue(have.Network, last.Network, file.Network, d.Network)
	want.Account = mergeValue(have.Account, last.Account, file.Account, d.Account)
	want.SSHAgent = mergeValue(have.SSHAgent, last.SSHAgent, file.SSHAgent, false)

	want.Allow = p.mergeList("allow", have.Allow, last.Allow, file.Allow, equal)
	want.Deny = p.mergeList("deny", have.Deny, last.Deny, file.Deny, equal)
	// As with net deny and net allow, the newer rule displaces the older.
	denials, allowances := without(want.Deny, have.Deny), without(want.Allow, have.Allow)
	want.Allow = slices.DeleteFunc(want.Allow, func(rule string) bool { return covered(rule, denials) && !slices.Contains(file.Allow, rule) })
	want.Deny = without(want.Deny, allowances)

	want.Ports = p.mergeList("ports", have.Ports, last.Ports, file.Ports, serves)
	want.Secrets = p.mergeList("secrets", have.Secrets, last.Secrets, file.Secrets, equal)
	if !have.Isolated {
		want.Local = p.mergeList("local", have.Local, last.Local, file.Local, equal)
	}
	want.Env, want.Processes = mergeEnv(have.Env, last.Env, file.Env), file.Processes
	return p
}

// mergeValue takes the zero value of last or next for a key that the file leaves out.
func mergeValue[T comparable](have, last, next, fallback T) T {
	switch {
	case next == last:
		return have
	case have == last:
		return cmp.Or(next, fallback)
	}
	return cmp.Or(next, have)
}

func (p *Plan) mergeList(key string, have, last, next []string, satisfies func(had, item string) bool) []string {
	want := slices.Clone(have)
	find := func(item string) int {
		return slices.IndexFunc(want, func(had string) bool { return satisfies(had, item) })
	}
	for _, item := range without(p.owned(key), next) {
		if i := find(item); i >= 0 {
			want = slices.Delete(want, i, i+1)
		}
		p.own(key, item, false)
	}
	for _, item := range without(next, last) {
		if find(item) < 0 {
			want = append(want, item)
			p.own(key, item, true)
		}
	}
	return want
}

func mergeEnv(have, last, next map[string]string) map[string]string {
	want := map[string]string{}
	maps.Copy(want, have)
	for name, value := range last {
		if _, kept := next[name]; !kept && have[name] == value {
			delete(want, name)
		}
	}
	maps.Copy(want, changedIn(next, last))
	return want
}

// changedIn returns the variables of now that before lacks, or has with another value.
func changedIn(now, before map[string]string) map[string]string {
	changed := maps.Clone(now)
	maps.DeleteFunc(changed, func(name, value string) bool {
		old, had := before[name]
		return had && old == value
	})
	return changed
}

func equal(a, b string) bool { return a == b }

// without returns a new list.
func without(all, others []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(others, item) })
}

func covered(rule string, by []string) bool {
	inner, _ := policy.Parse(rule)
	return slices.ContainsFunc(by, func(text string) bool {
		outer, err := policy.Parse(text)
		return err == nil && outer.Covers(inner)
	})
}
