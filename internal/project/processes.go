package project

import (
	"maps"
	"slices"

	"lull/api"
)

// Roster is what to do about a sandbox's sessions and processes.
type Roster struct {
	// Remove comes before Start, and may name the same.
	Remove []string
	Start  []api.ProcessRequest
	// Taken names those of the file whose names the user's own processes have.
	Taken []string
}

// Roster plans the file's sessions and processes, given all that the sandbox has, and notes in Owned
// which are the file's. One that has finished its work, or that the user killed, is left so.
func (p *Plan) Roster(present []api.Process) (r Roster) {
	for _, had := range present {
		last, next := find(p.Have.Processes, had.Name), find(p.Want.Processes, had.Name)
		owned := slices.Contains(p.owned("processes"), had.Name) && (runs(had, last) || runs(had, next))
		lasting := had.Restart == api.RestartAlways || had.Restart == api.RestartUnlessStopped
		switch {
		case owned && !sameProcess(last, next):
			if r.Remove = append(r.Remove, had.Name); next != nil {
				r.Start = append(r.Start, *next)
			}
		case next == nil:
		case !owned && (had.State.Alive() || lasting):
			if p.own("processes", had.Name, false); !runs(had, next) {
				r.Taken = append(r.Taken, had.Name)
			}
		case !owned || isDue(had):
			r.Start = append(r.Start, *next)
		}
	}
	for _, name := range p.owned("processes") {
		p.own("processes", name, find(p.Want.Processes, name) != nil)
	}
	var inOrder []api.ProcessRequest
	for _, next := range p.Want.Processes {
		if find(r.Start, next.Name) != nil || !slices.ContainsFunc(present, func(had api.Process) bool { return had.Name == next.Name }) {
			inOrder = append(inOrder, next)
			p.own("processes", next.Name, true)
		}
	}
	r.Start = inOrder
	return r
}

func isDue(had api.Process) bool {
	finished := had.Terminal == nil && had.ExitCode != nil && *had.ExitCode == 0
	return had.State == api.ProcessStopped || had.State == api.ProcessExited && !finished
}

func find(all []api.ProcessRequest, name string) *api.ProcessRequest {
	if i := slices.IndexFunc(all, named(name)); i >= 0 {
		return &all[i]
	}
	return nil
}

// runs reports whether had was started as req would start it, as far as can be seen.
func runs(had api.Process, req *api.ProcessRequest) bool {
	return req != nil && slices.Equal(had.Argv, req.Argv) && had.User == req.User && had.Workdir == req.Workdir &&
		had.Restart == req.Restart && had.KeepAwake == req.KeepAwake && (had.Terminal == nil) == (req.Terminal == nil)
}

func sameProcess(a, b *api.ProcessRequest) bool {
	return a != nil && runs(api.Process{Argv: a.Argv, User: a.User, Workdir: a.Workdir, Restart: a.Restart, KeepAwake: a.KeepAwake, Terminal: a.Terminal}, b) &&
		maps.Equal(a.Env, b.Env)
}
