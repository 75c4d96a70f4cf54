package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/lifecycle"
	"lull/internal/settings"
	"lull/internal/store"
)

// A reset, a rebuild and a revert each make a new disk, which then changes places with the
// sandbox's. So the old one becomes a restore point without being copied.

func replacing(verb api.Verb, to string, opts api.ReplaceOptions, actor string, work func(*operation) error) *operation {
	return &operation{key: fmt.Sprint(verb, " ", to, opts), cause: byUser(string(verb), actor), replaces: true, work: func(op *operation) error {
		if r := op.current(); r.State == api.Deleted {
			return lifecycle.Refusal(verb, r.Name, r.State)
		}
		return work(op)
	}}
}

// Reset takes a sandbox's root disk back to its image.
func (m *Manager) Reset(ctx context.Context, ref string, opts api.ReplaceOptions, actor string) (api.Sandbox, error) {
	return m.perform(ctx, ref, replacing(api.Reset, "", opts, actor, func(op *operation) error {
		r := op.current()
		return op.replaceDisk(api.Reset, store.Point{Image: r.Image, ImageBuild: r.ImageBuild}, opts)
	}))
}

// Rebuild is Reset to the newest build of the sandbox's image, or of another.
func (m *Manager) Rebuild(ctx context.Context, ref, other string, opts api.ReplaceOptions, actor string) (api.Sandbox, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	// The sandbox stays in use while its image is made.
	r := m.recordOf(s)
	build, err := m.newestBuild(ctx, r, other)
	if err != nil {
		return api.Sandbox{}, explain("rebuild "+r.Name, err, "lull image ls")
	}
	return m.perform(ctx, s.id, replacing(api.Rebuild, build.Build, opts, actor, func(op *operation) error {
		return op.replaceDisk(api.Rebuild, store.Point{Image: build.Name, ImageBuild: build.Build}, opts)
	}))
}

func (m *Manager) newestBuild(ctx context.Context, r store.Sandbox, other string) (store.Image, error) {
	if r.State == api.Deleted {
		return store.Image{}, api.Errorf(api.CodeWrongState, "it is deleted").WithHint("lull repair %s", r.Name)
	}
	name, err := settings.ImageName(cmp.Or(other, r.Image))
	if err != nil {
		return store.Image{}, err
	}
	if build, exists := m.Images.Current(name); exists && m.outOfDate(build) != "" {
		return m.Images.Renew(ctx, name)
	}
	build, err := m.Images.Ensure(ctx, name)
	if api.IsCode(err, api.CodeNotFound) && other == "" {
		err = api.AsError(err).WithHint("lull rebuild %s --image IMAGE", r.Name)
	}
	return build, err
}

// Revert takes a sandbox back to a restore point. One that had programs is left running.
func (m *Manager) Revert(ctx context.Context, ref, point string, opts api.ReplaceOptions, actor string) (api.Sandbox, error) {
	return m.perform(ctx, ref, replacing(api.Revert, point, opts, actor, func(op *operation) error {
		wasLive := lifecycle.Live(op.current().State)
		p, err := op.findPoint(point)
		if err == nil {
			err = op.replaceDisk(api.Revert, p, opts)
		}
		if err != nil || !wasLive {
			return err
		}
		return op.apply(api.Start, true)
	}))
}

// replaceDisk gives the sandbox the disk of next: a point, or with no id a fresh one.
func (op *operation) replaceDisk(verb api.Verb, next store.Point, opts api.ReplaceOptions) error {
	m, r := op.manager, op.current()
	rule, _ := lifecycle.Plan(api.Reset, r.State)
	if r.ImageBuild == "" {
		op.enter(rule.Via)
		op.edit(func(r *store.Sandbox) { r.Image = next.Image })
		op.enter(rule.To)
		return nil
	}
	release, err := m.Images.Pin(next.ImageBuild)
	if err != nil {
		return err
	}
	defer release()
	build, _ := m.Images.Build(next.ImageBuild)
	spec := engine.CopySpec{Root: next.ID, Layers: build.Layers, State: r.ID, Memory: next.Memory, LimitMiB: m.diskLimit(r)}
	if next.State {
		spec.State = next.ID
	}
	op.startFlight(api.Hibernating)
	disk, err := op.engine().BeginCopy(op.ctx, spec)
	if err != nil {
		return explain(string(verb)+" "+r.Name, err, "lull doctor")
	}
	defer disk.Discard()

	op.enter(rule.Via)
	// To undo a revert is to have the programs back too.
	keepsMemory := verb == api.Revert && !opts.NoPoint && lifecycle.Live(r.State)
	if putAway, _ := lifecycle.Plan(api.Hibernate, r.State); keepsMemory {
		err = op.act(putAway.Action, false)
	} else {
		err = op.shutdown()
	}
	if err == nil {
		old := op.moment(keepsMemory)
		old.Before, old.State, old.Pending = string(verb), old.State || next.State, &store.Pending{Next: &next, Unwanted: opts.NoPoint}
		err = op.exchange(disk, old)
	}
	if err != nil {
		return op.fail(string(verb), err)
	}
	if next.Memory {
		rule.To = api.Hibernated
	}
	op.enter(rule.To)
	own := 0
	err = m.freePoints(r.ID, func(p store.Point) bool {
		if p.Before != "" {
			own++
		}
		return p.Before != "" && own > api.OwnPointsKept
	})
	if err != nil {
		slog.Warn("free old points", "sandbox", r.Name, "error", err)
	}
	return nil
}

// exchange makes disk the sandbox's, and what that had into the point old.
func (op *operation) exchange(disk engine.Copy, old store.Point) error {
	m, s := op.manager, op.sandbox
	points, err := m.points(s.id)
	present, diskErr := m.Engines.Of(s.id).Disk(s.id)
	if err := cmp.Or(err, diskErr); err != nil {
		return err
	}
	old.ID, old.Name, old.Pending.Generation = newID("pt"), nextName(points, "before-"+old.Before+"-"), present.Generation
	if err := cmp.Or(disk.Catch(op.ctx), m.Store.PutPoint(old)); err != nil {
		return errors.Join(err, m.freePoint(old))
	}
	if err = disk.Keep(op.ctx, old.ID); err == nil {
		err = m.Engines.Of(s.id).Exchange(s.id, old.ID)
	}
	return errors.Join(err, m.finishPoint(s, old))
}

// finishPoint completes or undoes a pending point, by what has become of the disks. Nothing
// else may be at work on the sandbox.
func (m *Manager) finishPoint(s *sandbox, p store.Point) error {
	pending := p.Pending
	if pending.Next == nil {
		return m.freePoint(p)
	}
	present, err := m.Engines.Of(s.id).Disk(s.id)
	if err != nil {
		return err
	} else if present.Generation == pending.Generation {
		return m.freePoint(p)
	}
	if s.session != nil {
		s.session.Close(api.Errorf(api.CodeCanceled, "the sandbox was taken back to a restore point").WithHint("lull attach %s", m.recordOf(s).Name))
		s.session = nil
	}
	s.network.Lose()
	next, logs := pending.Next, m.Home.Processes(s.id)
	// The point's folder shows that an earlier host got this far.
	if _, err := os.Lstat(m.Home.Processes(p.ID)); errors.Is(err, fs.ErrNotExist) {
		_, _ = os.MkdirAll(logs, 0o700), os.Rename(logs, m.Home.Processes(p.ID))
	}
	err = s.roster.Clear()
	if next.ID != "" {
		err = errors.Join(err, m.logsOf(next.ID, s.id).Finish(context.Background()))
	}
	if err = errors.Join(err, s.adopt(*next)); err != nil {
		slog.Warn("bring back a sandbox's processes and logs", "sandbox", s.id, "error", err)
	}
	if p.Pending = new(store.Pending); !pending.Unwanted {
		p.Pending, p.Bytes = nil, m.sizeOf(context.Background(), p.ID)
	}
	m.edit(s, func(r *store.Sandbox) { takeOn(r, *next) })
	s.writing.Lock()
	err = m.Store.NotePoint(p, new(m.recordOf(s)))
	s.writing.Unlock()
	if err == nil && pending.Unwanted {
		return m.freePoint(p)
	}
	return err
}

// takeOn gives a record the parts that belong with a point's disk.
func takeOn(r *store.Sandbox, p store.Point) {
	r.Image, r.ImageBuild, r.RunsMain, r.ExitCode = p.Image, p.ImageBuild, p.RunsMain, p.ExitCode
}

// adopt gives a sandbox that has no processes those of a point, whose logs are in place.
func (s *sandbox) adopt(p store.Point) error {
	err := s.roster.Adopt(p.Processes)
	if !p.Memory {
		s.roster.Ended(false)
		return errors.Join(err, s.roster.DropSessions())
	}
	return err
}

// finishPoints deals with those that an earlier host left pending.
func (m *Manager) finishPoints() error {
	points, err := m.Store.Points("")
	for _, p := range points {
		if s, findErr := m.find(p.Sandbox); p.Pending != nil && findErr == nil {
			if err := m.finishPoint(s, p); err != nil {
				slog.Warn("finish a point", "sandbox", m.recordOf(s).Name, "error", err)
			}
		}
	}
	return err
}
