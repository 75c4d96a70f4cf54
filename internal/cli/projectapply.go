package cli

import (
	"context"
	"slices"
	"strings"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/project"
)

// createIfMissing leaves the sandbox stopped, so that it is recorded before any long wait for its image.
func (u *projectUp) createIfMissing(ctx context.Context) (err error) {
	if u.exists() {
		return nil
	}
	req := u.createRequest()
	if u.sandbox, err = u.create(ctx, req); err != nil {
		return err
	}
	u.plan.Want.ProjectImage = api.ProjectImage{}
	u.plan.Have = u.plan.Want
	u.plan.Have.Ports = nil
	made := u.record
	made.Applied = u.file.ProjectSpec
	made.Applied.Ports, made.Owned = nil, u.plan.Owned
	if u.recipe != nil {
		made.Built = u.recipe.ProjectBuild
	}
	return u.remember(ctx, made)
}

func (u *projectUp) createRequest() api.CreateRequest {
	req := u.file.CreateRequest(u.sandbox.Name)
	if req.Rebuild, req.UseCurrent = u.choice.Rebuild, u.choice.UseCurrent; u.file.Dockerfile == "" {
		return req
	} else if req.Agent != "" {
		req.Base = u.ownImage()
	} else {
		req.Image, req.Rebuild = u.ownImage(), false
	}
	return req
}

func (u *projectUp) remember(ctx context.Context, record api.Project) (err error) {
	if !sameJSON(record, u.record) {
		u.record, err = u.api.SetProject(ctx, u.sandbox.ID, record)
	}
	return err
}

// apply carries out the plan. If it is cut short, the next up does the rest.
func (u *projectUp) apply(ctx context.Context) (err error) {
	var present []api.Process
	if len(u.file.Processes)+len(u.record.Applied.Processes) > 0 {
		if present, err = u.api.Processes(ctx, u.sandbox.ID); err != nil {
			return err
		}
	}
	roster, record := u.plan.Roster(present), u.record
	record.Owned = u.plan.Claims(record.Owned)
	if err := u.remember(ctx, record); err != nil {
		return err
	}
	if err := u.applySettings(ctx); err != nil {
		return err
	}
	record.Applied, record.Owned = u.file.ProjectSpec, u.plan.Owned
	if record.Applied.Ports, err = u.applyPorts(ctx); err != nil {
		return err
	}
	for _, name := range roster.Remove {
		if _, err := watch(ctx, u.app, u.sandbox.Name, "ending "+name, func() (api.Process, error) { return u.api.RemoveProcess(ctx, u.sandbox.ID, name) }); err != nil {
			return err
		}
		u.say("ended %s", name)
	}
	if fixed := project.Fixed(u.file.ProjectSpec, u.plan.Have); len(fixed) > 0 {
		u.say("%s cannot change to %s. To make it anew, losing its own disk: lull rm %[1]s, then lull up", u.sandbox.Name, strings.Join(fixed, ", "))
	}
	u.noteImage(&record)
	if err := u.remember(ctx, record); err != nil {
		return err
	}
	return u.startProcesses(ctx, roster)
}

// applySettings puts the rules before the mode, and both before the grants, so that the sandbox
// never has a new secret under its old network.
func (u *projectUp) applySettings(ctx context.Context) (err error) {
	id, p := u.sandbox.ID, u.plan
	rules, set, env := p.NetworkChange(), p.SetRequest(), p.EnvChange()
	revoke, grant := p.Secrets()
	var result api.SetResult
	for _, step := range []struct {
		due bool
		do  func()
	}{
		{len(revoke) > 0, func() { _, err = u.api.Revoke(ctx, id, revoke...) }},
		{len(rules.Allow)+len(rules.Deny)+len(rules.Forget) > 0, func() { _, err = u.api.ChangeNetwork(ctx, id, rules) }},
		{set != api.SetRequest{}, func() { result, err = u.api.Set(ctx, id, set) }},
		{len(env.Set)+len(env.Unset) > 0, func() { _, err = u.api.ChangeEnv(ctx, id, env) }},
		{p.Want.Account != p.Have.Account, func() { _, err = u.api.UseAccount(ctx, id, p.Want.Account) }},
		{len(grant) > 0, func() { u.sandbox, err = u.api.Grant(ctx, id, grant...) }},
	} {
		if step.due {
			if step.do(); err != nil {
				return err
			}
		}
	}
	if set.Name != nil {
		u.sandbox.Name = *set.Name
	}
	u.tellChanges(result.Applies)
	if len(grant) > 0 {
		u.noteUnreached(ctx, u.sandbox)
	}
	if set.SSHAgent != nil {
		u.warnOfNoAgent(result.Sandbox)
	}
	return nil
}

func (u *projectUp) tellChanges(applies map[string]api.When) {
	live := lifecycle.Live(u.sandbox.State)
	for _, change := range u.defaults.Changes(u.plan) {
		switch key, _, _ := strings.Cut(change.Key, " "); {
		case key == "ports":
			// Each is told with the address that it gets.
		case applies[key] == api.RecordedOnly:
			u.say("%s (recorded, but not in force)", change.Text)
		case applies[key] == api.NextStart && live:
			u.say("%s (applies at the next start: lull restart %s)", change.Text, u.sandbox.Name)
		case live && (key == "env" || change.Widens && (key == "secrets" || key == "account")):
			u.say("%s (for commands that start from now on)", change.Text)
		default:
			u.say("%s", change.Text)
		}
	}
}

// applyPorts returns the file's ports, less any that could not be had.
func (u *projectUp) applyPorts(ctx context.Context) (applied []string, err error) {
	remove, add := u.plan.Ports()
	for _, port := range remove {
		closed, err := u.api.RemovePort(ctx, u.sandbox.ID, port)
		if err != nil {
			return nil, err
		}
		for _, p := range closed {
			u.say("port: %s is closed", hostSide(p))
		}
	}
	applied = slices.Clone(u.file.Ports)
	for _, text := range add {
		req, _ := project.ParsePort(text)
		if p, err := u.api.AddPort(ctx, u.sandbox.ID, req); err == nil {
			u.say("port: %s leads to its port %d", hostSide(p), p.GuestPort)
		} else if api.IsCode(err, api.CodeExists) || api.IsCode(err, api.CodeInvalid) {
			u.goOnWithout("ports "+text, err)
			applied = slices.DeleteFunc(applied, func(other string) bool { return other == text })
		} else {
			return nil, err
		}
	}
	return applied, nil
}

func (u *projectUp) goOnWithout(key string, err error) {
	u.failed = true
	u.say("%v", u.file.Blame(key, err))
}

func (u *projectUp) startProcesses(ctx context.Context, roster project.Roster) error {
	name := u.sandbox.Name
	for _, taken := range roster.Taken {
		u.say("%s was not started from the file, and is left as it is. To replace it: lull kill --rm %s %[1]s, then lull up", taken, name)
	}
	for _, req := range roster.Start {
		if req.Terminal != nil {
			req.Terminal = new(terminalSize())
		}
		switch _, err := watch(ctx, u.app, name, "starting "+req.Name, func() (api.Process, error) { return u.api.Spawn(ctx, u.sandbox.ID, req) }); {
		case err == nil:
			u.say("started %s: %s", req.Name, formatCommand(req.Argv))
		case api.IsCode(err, api.CodeNotRunnable) || api.IsCode(err, api.CodeRefused):
			u.goOnWithout("processes "+req.Name, err)
		case !api.IsCode(err, api.CodeExists):
			// One that exists has come back with the sandbox's start.
			return err
		}
	}
	return nil
}
