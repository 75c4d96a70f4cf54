package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lull/api"
	"lull/internal/project"
)

// What `lull up` finds out and asks, before it changes anything.

const labImage = "lab"

func (u *projectUp) widen(key, format string, args ...any) {
	if !slices.ContainsFunc(u.widenings, func(c project.Change) bool { return c.Key == key }) {
		u.widenings = append(u.widenings, project.Change{Key: key, Text: fmt.Sprintf(format, args...), Widens: true})
	}
}

func (u *projectUp) makePlan(ctx context.Context) (err error) {
	// The defaults matter only to a change, and the everyday up has none.
	if !u.exists() || !sameJSON(u.file.ProjectSpec, u.record.Applied) || u.file.Dockerfile != "" || u.record.Behind != "" {
		if err := u.readDefaults(ctx); err != nil {
			return err
		}
	}
	ignored := strings.Join(u.ignored, ", ")
	if u.exists() {
		have, err := u.stateOf(ctx, u.sandbox)
		if err != nil {
			return err
		} else if ignored != "" {
			u.say("%s comes from %s, so this is ignored: %s", u.sandbox.Name, u.file.Path, ignored)
		}
		u.plan = u.defaults.Update(u.record, u.file.ProjectSpec, have)
	} else if ignored != "" {
		// To ignore --network none would make a sandbox that is wider than was meant.
		return api.Errorf(api.CodeInvalid, "a project's sandbox comes from %s alone, and cannot take: %s", u.file.Path, ignored).WithHint("put that in the file, or use: lull up NAME")
	} else {
		u.plan = u.defaults.Create(u.file.ProjectSpec)
	}
	var beyond []project.Change
	if u.defaults.Exposed = u.exists(); !u.exists() {
		beyond, err = u.suspectWriters(ctx)
	}
	u.widenings = append(u.widenings, project.Widenings(u.defaults.Changes(u.plan))...)
	for _, change := range beyond {
		u.widen(change.Key, "%s", change.Text)
	}
	return err
}

func (u *projectUp) stateOf(ctx context.Context, s api.Sandbox) (project.State, error) {
	network, err := u.api.Network(ctx, s.ID)
	return u.defaults.StateOf(s, network), err
}

func (u *projectUp) readDefaults(ctx context.Context) error {
	settings, settingsErr := u.api.Settings(ctx)
	agents, agentsErr := u.api.Agents(ctx)
	account, err := u.api.DefaultAccount(ctx)
	setting := func(key string) string {
		if i := slices.IndexFunc(settings, func(s api.Setting) bool { return s.Key == key }); i >= 0 {
			return settings[i].Value
		}
		return ""
	}
	d := &u.defaults
	d.Image, d.Network, d.Account = setting("defaults.image"), api.NetworkMode(setting("defaults.network")), account.Account
	d.Idle, d.ShutdownAfter, d.Sudo = setting("idle.hibernate_after"), setting("idle.shutdown_after"), setting("sandbox.sudo") == "true"
	d.CPUs, _ = strconv.Atoi(setting("defaults.cpus"))
	image := cmp.Or(u.sandbox.Image, u.imageName())
	own, found := agentOfImage(agents, image)
	if found {
		d.Account, d.SignsIn = cmp.Or(own.Account, api.NoAccount), u.exists()
	}
	memoryOf := func(image string) string { return setting("images." + image + ".memory_mib") }
	d.MemoryMiB, _ = strconv.Atoi(cmp.Or(memoryOf(image), memoryOf(own.Name), memoryOf(labImage)))
	for _, agent := range agents {
		u.agents = append(u.agents, agent.Name)
	}
	d.Images = append([]string{labImage, d.Image}, u.agents...)
	return cmp.Or(settingsErr, agentsErr, err)
}

// suspectWriters holds a new sandbox to the access of each that could have written its file. Of
// those that are deleted, only the last for each folder counts.
func (u *projectUp) suspectWriters(ctx context.Context) (beyond []project.Change, err error) {
	folder := u.file.Folder()
	all, listErr := u.api.List(ctx, true)
	records, err := u.api.Projects(ctx, folder)
	if err = cmp.Or(listErr, err); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, s := range slices.Backward(all) {
		var applied api.ProjectSpec
		if i := slices.IndexFunc(records, func(r api.Project) bool { return r.Sandbox == s.ID }); i >= 0 {
			s.Workspace, applied = folder, records[i].Applied
		}
		deleted := s.State == api.Deleted
		if s.Workspace == "" || !strings.HasPrefix(folder+"/", s.Workspace+"/") || deleted && seen[s.Workspace] {
			continue
		}
		had, err := u.stateOf(ctx, s)
		if err != nil {
			return nil, err
		}
		u.defaults.Exposed = true
		why := "more than " + s.Name + " has, which can write this file"
		if deleted {
			// Its grants went with it.
			seen[s.Workspace], had.Account, why = true, cmp.Or(applied.Account, u.defaults.Account), "more than "+s.Name+" had before it was removed"
		} else if s.Workspace != folder {
			u.widen("inside "+s.ID, "a second sandbox, inside the folder of %s (%s), which can write this file", s.Name, s.Workspace)
		}
		for _, change := range project.Beyond(had, u.plan.Want) {
			change.Text += " (" + why + ")"
			beyond = append(beyond, change)
		}
	}
	return beyond, nil
}

// checkNames refuses, with its line, a name that the host would refuse part way.
func (u *projectUp) checkNames(ctx context.Context) error {
	have, want := u.plan.Have, u.plan.Want
	if want.Name != have.Name {
		if s, taken, err := u.holderOf(ctx, want.Name); err != nil {
			return err
		} else if taken {
			return u.nameTaken(s)
		}
	}
	if agent := u.file.Agent; agent != "" && agent != u.record.Applied.Agent && !slices.Contains(u.agents, agent) {
		return u.file.Blame("agent", api.Errorf(api.CodeNotFound, "there is no agent %s", agent).WithHint("use one of: %s", formatNames(u.agents)))
	}
	if want.Account != have.Account && want.Account != api.NoAccount {
		if accounts, err := u.api.Accounts(ctx); err != nil {
			return err
		} else if !slices.ContainsFunc(accounts, func(a api.Account) bool { return a.Name == want.Account }) {
			return u.file.Blame("account", api.Errorf(api.CodeNotFound, "there is no account %s", want.Account).WithHint("lull account add %s", want.Account))
		}
	}
	_, grant := u.plan.Secrets()
	if len(grant) == 0 {
		return nil
	}
	secrets, err := u.api.Secrets(ctx)
	for _, name := range grant {
		if err == nil && !slices.ContainsFunc(secrets, func(s api.Secret) bool { return s.Name == name }) {
			err = u.file.Blame("secrets "+name, api.Errorf(api.CodeNotFound, "there is no secret %s", name).WithHint("lull secret set %s", name))
		}
	}
	return err
}

func (u *projectUp) ask(context.Context) error {
	if len(u.widenings) == 0 {
		return nil
	}
	list, orElse := u.file.Path+" gives a new sandbox, "+u.sandbox.Name+", more than the defaults:", ""
	if u.exists() {
		list, orElse = u.file.Path+" gives "+u.sandbox.Name+" more than it has:", "To go in as it is: lull up "+u.sandbox.Name
	}
	for _, change := range u.widenings {
		list += "\n  + " + change.Text
	}
	switch {
	case u.yes && !u.exists():
		u.say("%s", list)
	case u.yes:
		// Each change is told as it is applied.
	case !u.canAsk():
		return api.Errorf(api.CodeCanceled, "%s\nNothing was changed, since there is no terminal to ask on. %s", list, orElse).WithHint("if you want all of that: lull up --yes")
	default:
		note("%s", list)
		// The count is in the question, since a long list can scroll its worst line away.
		if !agrees("A sandbox or a cloned repository may have written that. Allow "+plural(len(u.widenings), "change", "changes")+"?", false) {
			return declined(orElse)
		}
	}
	return nil
}
