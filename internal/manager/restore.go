package manager

import (
	"context"
	"errors"
	"fmt"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/lifecycle"
	"lull/internal/store"
	"lull/internal/units"
)

func (op *operation) restore() error {
	err := op.launch("wake", op.engine().Restore)
	if err == nil {
		return nil
	}
	why, lasts := errors.AsType[engine.Unrestorable](err)
	if op.edit(func(r *store.Sandbox) { r.Unrestorable = why.Reason }); lasts {
		return cannotRestore(op.current().Name, why)
	}
	// While the saved memory stands, the machine is only a copy of it.
	if op.engine().Facts(op.sandbox.id).Saved {
		return errors.Join(err, op.kill())
	}
	return err
}

func cannotRestore(name string, why engine.Unrestorable) *api.Error {
	return api.Errorf(api.CodeRefused, "its saved memory cannot be used: %v", why).WithHint("%s", coldStartHint(name))
}

func coldStartHint(name string) string {
	return "to give up its programs and keep its files: lull restart " + name
}

// refuseHopeless fails a rule that would only meet what the last restore met. It is called
// before the rule's state is entered, so the history and the boot logs tell of that once.
func (op *operation) refuseHopeless(verb api.Verb, rule lifecycle.Rule) error {
	r := op.current()
	if rule.Action != lifecycle.Restore || r.Unrestorable == "" {
		return nil
	}
	if why, lasts := errors.AsType[engine.Unrestorable](op.engine().CheckMemory(r.ID)); lasts && why.Reason == r.Unrestorable {
		return explain(fmt.Sprint(verb, " ", r.Name), cannotRestore(r.Name, why), "")
	}
	return nil
}

// SavedMemories lists the saved memory of a sandbox and of its points, or of all if ref is empty.
func (m *Manager) SavedMemories(ref string) ([]api.SavedMemory, error) {
	sandboxes, only := m.all(), ""
	if ref != "" {
		s, err := m.find(ref)
		if err != nil {
			return nil, err
		}
		sandboxes, only = []*sandbox{s}, s.id
	}
	points, err := m.points(only)
	live := map[string][]string{}
	for _, p := range points {
		if p.Memory {
			live[p.Sandbox] = append(live[p.Sandbox], p.Name)
		}
	}
	all := []api.SavedMemory{}
	for _, s := range sandboxes {
		r := m.recordOf(s)
		if r.State == api.Asleep || r.State == api.Hibernated {
			all = append(all, api.SavedMemory{ID: r.ID, Name: r.Name})
		}
		for _, point := range live[r.ID] {
			all = append(all, api.SavedMemory{ID: r.ID, Name: r.Name, Point: point})
		}
	}
	return all, err
}

// VerifyMemory reads all the saved memory of a sandbox, or of one of its points. It queues no
// operation, so it holds up no wake.
func (m *Manager) VerifyMemory(ctx context.Context, ref, point string) (api.Check, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Check{}, err
	}
	r := m.recordOf(s)
	id, fix := r.ID, coldStartHint(r.Name)
	if point != "" {
		p, err := (&operation{manager: m, sandbox: s}).findPoint(point)
		if err != nil {
			return api.Check{}, err
		}
		id, fix = p.ID, fmt.Sprintf("to keep its files: lull fork %s NEW --from-point %s --disk-only; then: lull point rm %[1]s %[2]s", r.Name, point)
	} else if r.State == api.Asleep {
		fix = "its programs are still in memory: lull wake " + r.Name
	}
	check := api.Check{Name: api.SavedMemory{Name: r.Name, Point: point}.String(), Status: api.CheckOK}
	switch bytes, summed, err := m.Engines.Of(id).VerifyMemory(ctx, id); {
	case ctx.Err() != nil:
		return check, context.Cause(ctx)
	case errors.Is(err, engine.ErrNoMemory):
		return check, api.Errorf(api.CodeNotFound, "%s has no saved memory", check.Name).WithHint("lull doctor --verify")
	case errors.As(err, new(engine.Unrestorable)):
		check.Status, check.Detail, check.Fix = api.CheckFailed, "its saved memory cannot be used: "+err.Error(), fix
	case err != nil:
		check.Status, check.Detail, check.Fix = api.CheckFailed, "its saved memory cannot be read: "+err.Error(), "check the store's disk, then: lull doctor --verify "+r.Name
	case summed:
		check.Detail = fmt.Sprintf("its kernel's state and %s of pages are as they were saved", units.FormatBytes(bytes))
	default:
		check.Status = api.CheckWarning
		check.Detail = fmt.Sprintf("its kernel's state is whole and its %s of pages can be read, but the older build that saved them took no checksum", units.FormatBytes(bytes))
	}
	return check, nil
}
