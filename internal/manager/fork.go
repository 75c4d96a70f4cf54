package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/lifecycle"
	"lull/internal/mirror"
	"lull/internal/store"
)

// fork is a sandbox that is about to be made.
type fork struct {
	record store.Sandbox
	note   birthNote
	disk   engine.Copy
	// folders are its logs, and then its checkout if it gets one.
	folders []*mirror.Mirror
}

func (f *fork) discard() {
	if f.disk != nil {
		f.disk.Discard()
	}
	for _, folder := range f.folders {
		_ = folder.Discard()
	}
}

// Fork makes copies of a sandbox, all of one moment, and does not wake it. They are left running,
// unless they are of a sandbox that has no programs.
func (m *Manager) Fork(ctx context.Context, ref string, req api.ForkRequest, actor string) (_ []api.Sandbox, err error) {
	defer m.timed("fork", &err)()
	names, err := forkNames(req)
	if err != nil {
		return nil, err
	}
	var births []*operation
	err = m.enqueue(ctx, ref, byUser("fork", actor), func(op *operation) (err error) {
		births, err = op.fork(req, names)
		return err
	})
	if err != nil {
		return nil, err
	}
	forks := make([]api.Sandbox, len(births))
	for i, birth := range births {
		var failure error
		forks[i], failure = m.outcome(ctx, birth)
		err = cmp.Or(err, failure)
	}
	return forks, err
}

func forkNames(req api.ForkRequest) ([]string, error) {
	names := []string{req.Name}
	if req.Count != nil {
		if *req.Count < 1 || *req.Count > api.MaxForks {
			return nil, invalid("a fork makes 1 to %d copies, not %d", api.MaxForks, *req.Count).WithHint("try --count 8")
		}
		names = nil
		for n := range *req.Count {
			names = append(names, fmt.Sprint(req.Name, "-", n+1))
		}
	}
	if last := names[len(names)-1]; !api.LegalName(last) {
		return nil, illegalName(last, "try")
	}
	return names, nil
}

// fork returns the first operation of each new sandbox.
func (op *operation) fork(req api.ForkRequest, names []string) (births []*operation, err error) {
	m, source := op.manager, op.current()
	if err := needDisk("fork", source); err != nil {
		return nil, err
	}
	point := store.Point{ID: source.ID, Memory: lifecycle.Live(source.State)}
	start := point.Memory || req.FromPoint != ""
	if req.FromPoint != "" {
		if point, err = op.findPoint(req.FromPoint); err != nil {
			return nil, err
		}
	}
	spec := engine.CopySpec{Root: point.ID, State: point.ID, Memory: point.Memory && !req.DiskOnly, LimitMiB: m.diskLimit(source)}
	forks, err := m.planForks(source, req, names, spec)
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, unborn := range forks[len(births):] {
			unborn.discard()
			m.endBirth(unborn.record.ID, unborn.note)
		}
	}()
	moment, err := op.copyFor(forks, spec)
	if err != nil {
		return nil, explain("fork "+source.Name, err, "lull doctor")
	}
	if req.FromPoint != "" {
		moment, moment.Memory = point, spec.Memory
	}
	for _, f := range forks {
		takeOn(&f.record, moment)
		inherited := make(chan struct{})
		birth, err := m.register(f.record, false, &operation{cause: op.cause, work: func(op *operation) error {
			// Its programs hold the source's placeholders and stand-in addresses.
			err := errors.Join(m.vault.Inherit(f.record.ID, source.ID), m.inheritNames(f.record.ID, source.ID), op.sandbox.adopt(moment))
			close(inherited)
			if err := op.bear(f, err); err != nil {
				return err
			}
			return op.beginFork(moment.Memory, start)
		}})
		if err != nil {
			return births, err
		}
		births = append(births, birth)
		// Until then the source must not be removed.
		select {
		case <-inherited:
		case <-birth.done:
		}
	}
	return births, nil
}

// planForks checks a request, and makes nothing.
func (m *Manager) planForks(source store.Sandbox, req api.ForkRequest, names []string, spec engine.CopySpec) (forks []*fork, err error) {
	if err := checkForkFolder(source, req, spec.Memory); err != nil {
		return nil, err
	}
	// A port of the host leads to one sandbox.
	r := likeness(source)
	r.ForkOf = source.ID
	if req.Workspace != "" {
		if r.Workspace, err = m.policy.Resolve(req.Workspace); err != nil {
			return nil, err
		}
	}
	if req.Workspace != "" || req.Worktree {
		r.Sharing = source.Sharing
	}
	baseline := newID("base")
	for _, name := range names {
		if err := m.checkNameFree(name); err != nil {
			return nil, err
		}
		f := &fork{record: r}
		f.record.ID, f.record.Name = newID("sb"), name
		f.folders = []*mirror.Mirror{m.logsOf(spec.Root, f.record.ID)}
		if req.Worktree {
			if err := m.planCheckout(f, source.Workspace, baseline); err != nil {
				return nil, err
			}
		}
		forks = append(forks, f)
	}
	return forks, nil
}

func checkForkFolder(source store.Sandbox, req api.ForkRequest, memory bool) error {
	choices := len(slices.DeleteFunc([]bool{req.Workspace != "", req.Worktree, req.Isolated}, func(given bool) bool { return !given }))
	switch shared := source.Workspace != ""; {
	case choices > 1:
		return invalid("--workspace, --worktree and --isolated exclude each other").WithHint("give only one")
	case shared && choices == 0:
		return invalid("%s shares %s, so say which folder a fork is to use", source.Name, source.Workspace).
			WithHint("add --worktree for a checkout of its own, --workspace DIR, or --isolated")
	case !shared && req.Worktree:
		return invalid("%s shares no folder to make a checkout of; each fork gets its own /workspace", source.Name).WithHint("leave out --worktree")
	case !shared && req.Workspace != "" && memory:
		return invalid("the programs of %s have /workspace on their disk, and cannot be given a folder", source.Name).WithHint("add --disk-only")
	}
	return nil
}

// copyFor copies the sandbox for the first fork, and that copy for the others.
func (op *operation) copyFor(forks []*fork, spec engine.CopySpec) (moment store.Point, err error) {
	for _, f := range forks {
		if err := op.manager.noteBirth(f); err != nil {
			return moment, err
		}
	}
	first := forks[0]
	if first.disk, moment, err = op.capture(spec, first.folders...); err != nil {
		return moment, err
	}
	for _, f := range forks[1:] {
		for i, folder := range f.folders {
			folder.From = first.folders[i].To
		}
		err := together(f.folders, func(folder *mirror.Mirror) error { return folder.Finish(op.ctx) }, func() (err error) {
			f.disk, err = first.disk.Again(op.ctx)
			return err
		})
		if err != nil {
			return moment, err
		}
	}
	if first.record.Checkout != nil {
		return moment, op.manager.finishCheckouts(op.ctx, forks)
	}
	return moment, nil
}

// bear gives a fork its disk and its checkout. If that fails, or err is set already, it deletes the fork.
func (op *operation) bear(f *fork, err error) error {
	defer op.manager.endBirth(f.record.ID, f.note)
	// Its tool need not be waited for.
	defer func() { go f.disk.Discard() }()
	if err == nil {
		// The copy is of a moment that cannot be had again, so a stop does not cancel this.
		err = f.disk.Keep(context.WithoutCancel(op.ctx), f.record.ID)
	}
	if err == nil {
		err = f.note.placeCheckout(f.record.Workspace)
	}
	if err == nil {
		return nil
	}
	problem := explain("fork "+f.record.Name, err, "lull doctor")
	op.reason = "fork_failed"
	op.move(api.Deleting, op.cause, problem.Message)
	_ = op.finishRemoval()
	return problem
}

func (op *operation) beginFork(memory, start bool) error {
	if memory {
		op.enter(api.Hibernated)
	} else {
		op.enter(api.Stopped)
	}
	if !start {
		return nil
	}
	return op.apply(api.Start, true)
}

func (m *Manager) inheritNames(id, source string) error {
	names, err := os.ReadFile(m.Home.Names(source))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(err, os.MkdirAll(m.Home.Network(id), 0o700)); err != nil {
		return err
	}
	return os.WriteFile(m.Home.Names(id), names, 0o600)
}
