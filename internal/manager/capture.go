package manager

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/lifecycle"
	"lull/internal/mirror"
	"lull/internal/store"
)

// capture copies the sandbox's disks, and folders, as they are at one moment, and describes
// that moment. A sandbox that runs is frozen only for the last of the work. The caller discards the
// copy; after a failure there is nothing to discard.
func (op *operation) capture(spec engine.CopySpec, folders ...*mirror.Mirror) (disk engine.Copy, moment store.Point, err error) {
	op.startFlight(api.Hibernating)
	err = together(folders, func(folder *mirror.Mirror) error { return folder.Approach(op.ctx) }, func() (err error) {
		disk, err = op.engine().BeginCopy(op.ctx, spec)
		return err
	})
	catch := func() error {
		moment = op.moment(spec.Memory)
		return together(folders, func(folder *mirror.Mirror) error { return folder.Finish(op.ctx) }, func() error { return disk.Catch(op.ctx) })
	}
	if err == nil && spec.Root == op.sandbox.id && op.current().State == api.Running {
		err = op.whileFrozen(catch)
	} else if err == nil {
		err = catch()
	}
	if err == nil {
		return disk, moment, nil
	}
	if disk != nil {
		disk.Discard()
	}
	for _, folder := range folders {
		_ = folder.Discard()
	}
	return nil, moment, err
}

func together[T any](items []T, each func(T) error, also func() error) error {
	var all errgroup.Group
	for _, item := range items {
		all.Go(func() error { return each(item) })
	}
	all.Go(also)
	return all.Wait()
}

// whileFrozen leaves the sandbox running, as its state says throughout.
func (op *operation) whileFrozen(do func() error) error {
	defer op.showHealth(api.SavingSnapshot)()
	err := op.freeze()
	if err == nil {
		err = do()
	}
	// A save that was given up on holds the machine until it ends.
	ctx, cancel := context.WithTimeout(op.life, lifecycle.Deadlines[api.Hibernating])
	defer cancel()
	return errors.Join(err, op.sandbox.machine.Thaw(ctx))
}

// moment describes the sandbox as a point of it would.
func (op *operation) moment(memory bool) store.Point {
	r := op.current()
	return store.Point{
		Sandbox: r.ID, Memory: memory, State: memory, TakenAt: now(),
		Image: r.Image, ImageBuild: r.ImageBuild, RunsMain: r.RunsMain, ExitCode: r.ExitCode, Processes: op.sandbox.roster.All(),
	}
}

// logsOf mirrors the logs and screens of a sandbox or a point, for another.
func (m *Manager) logsOf(from, to string) *mirror.Mirror {
	return &mirror.Mirror{From: m.Home.Processes(from), To: m.Home.Processes(to), Plain: true}
}

// needDisk refuses a sandbox that has nothing to copy.
func needDisk(doing string, r store.Sandbox) error {
	if r.State == api.Deleted {
		return lifecycle.Refusal(api.Verb(doing), r.Name, r.State)
	} else if r.ImageBuild == "" {
		return api.Errorf(api.CodeWrongState, "cannot %s %s: it has no disk yet", doing, r.Name).WithHint("lull start %s", r.Name)
	}
	return nil
}

// enqueue runs work in its turn. It changes no state unless work does.
func (m *Manager) enqueue(ctx context.Context, ref string, why cause, work func(*operation) error) error {
	s, err := m.find(ref)
	if err != nil {
		return err
	}
	return m.submit(s, &operation{cause: why, work: work}).await(ctx)
}
