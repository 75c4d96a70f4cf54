package manager

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"lull/api"
	"lull/internal/checkout"
	"lull/internal/durable"
	"lull/internal/mirror"
	"lull/internal/settings"
	"lull/internal/store"
)

// planCheckout gives a fork a folder of its own in the projects folder.
func (m *Manager) planCheckout(f *fork, project, baseline string) error {
	r := &f.record
	projects, err := m.Settings.Folder(settings.ProjectsDir)
	if err != nil {
		return err
	}
	elsewhere := "choose another name, or: lull config set " + settings.ProjectsDir + " DIR"
	if r.Workspace, err = m.policy.Resolve(filepath.Join(projects, r.Name)); err != nil {
		return api.AsError(err).WithHint("%s", elsewhere)
	}
	if rest, _ := filepath.Rel(project, r.Workspace); filepath.IsLocal(rest) {
		return invalid("%s would be inside the project itself", r.Workspace).WithHint("%s", elsewhere)
	} else if !isEmptyOrMissing(r.Workspace) {
		return api.Errorf(api.CodeExists, "%s is not empty", r.Workspace).WithHint("%s", elsewhere)
	}
	if err := m.policy.Prepare(project); err != nil {
		return err
	}
	if err := checkout.Check(project); err != nil {
		return err
	}
	r.Checkout = &store.Checkout{Branch: r.Name, Baseline: baseline}
	// It is made under another name, so that a failure removes nothing of the user's.
	f.note = birthNote{Draft: filepath.Join(filepath.Dir(r.Workspace), "."+r.ID), Checkout: r.Checkout}
	f.folders = append(f.folders, &mirror.Mirror{From: project, To: f.note.Draft, Plain: true})
	return os.MkdirAll(filepath.Dir(r.Workspace), 0o777)
}

// finishCheckouts puts each copy of the project on its branch, and syncs it.
func (m *Manager) finishCheckouts(ctx context.Context, forks []*fork) error {
	for _, f := range forks {
		if err := checkout.Branch(ctx, f.note.Draft, f.record.Checkout.Branch); err != nil {
			return err
		}
	}
	if err := m.baseline(*forks[0].record.Checkout).Take(ctx, forks[0].note.Draft); err != nil {
		return err
	}
	return durable.SyncAll(forks[0].note.Draft)
}

func (m *Manager) baseline(c store.Checkout) checkout.Baseline {
	return checkout.Baseline(m.Home.Baseline(c.Baseline))
}

// releaseBaseline frees one that no sandbox has.
func (m *Manager) releaseBaseline(c store.Checkout) {
	has := func(s *sandbox) bool {
		r := m.recordOf(s)
		return r.Checkout != nil && r.Checkout.Baseline == c.Baseline && r.State != api.Deleting && r.State != api.Deleted
	}
	if !slices.ContainsFunc(m.all(), has) {
		if err := os.RemoveAll(string(m.baseline(c))); err != nil {
			slog.Warn("free a baseline", "error", err)
		}
	}
}

// diffPatience ends a comparison that a guest's files have made endless.
const diffPatience = 2 * time.Minute

// Diff says what a fork has changed in its checkout. It needs nothing of the guest.
func (m *Manager) Diff(ctx context.Context, ref string, withPatch bool) (api.Diff, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Diff{}, err
	}
	r := m.recordOf(s)
	if r.Checkout == nil || r.State == api.Deleted {
		return api.Diff{}, api.Errorf(api.CodeWrongState, "%s is not a fork with a checkout of its own", r.Name).WithHint("lull fork %s NEW --worktree", r.Name)
	}
	if resolved, err := m.policy.Resolve(r.Workspace); err != nil || resolved != r.Workspace || isEmptyOrMissing(resolved) {
		return api.Diff{}, api.Errorf(api.CodeNotFound, "the checkout of %s is no longer at %s", r.Name, r.Workspace).WithHint("put it back, or: lull rm %s", r.Name)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, diffPatience, api.Errorf(api.CodeTimeout, "git took over %v", diffPatience))
	defer cancel()
	diff := api.Diff{Sandbox: r.Name, Workspace: r.Workspace, Branch: r.Checkout.Branch}
	if err := m.baseline(*r.Checkout).Compare(ctx, &diff, withPatch); err != nil {
		return api.Diff{}, explain("compare "+r.Name, err, "lull files "+r.Name)
	}
	return diff, nil
}
