package manager

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/lifecycle"
	"lull/internal/store"
)

// Only a sandbox's running operation changes its points.

// points returns those of a sandbox that are whole, the oldest first.
func (m *Manager) points(id string) ([]store.Point, error) {
	all, err := m.Store.Points(id)
	return slices.DeleteFunc(all, func(p store.Point) bool { return p.Pending != nil }), err
}

func (op *operation) findPoint(name string) (store.Point, error) {
	points, err := op.manager.points(op.sandbox.id)
	if i := slices.IndexFunc(points, func(p store.Point) bool { return p.Name == name }); i >= 0 {
		return points[i], nil
	} else if sandbox := op.current().Name; err == nil {
		err = api.Errorf(api.CodeNotFound, "%s has no point %.60q", sandbox, name).WithHint("lull point ls %s", sandbox)
	}
	return store.Point{}, err
}

func describePoint(p store.Point) api.Point {
	return api.Point{Name: p.Name, Memory: p.Memory, Before: p.Before, Image: p.Image, ImageBuild: p.ImageBuild, Bytes: p.Bytes, TakenAt: p.TakenAt}
}

// Points lists a sandbox's restore points, the oldest first.
func (m *Manager) Points(ref string) ([]api.Point, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	points, err := m.points(s.id)
	list := make([]api.Point, len(points))
	for i, p := range points {
		list[i] = describePoint(p)
	}
	return list, err
}

// nextName returns prefix with a number above that of any point so named.
func nextName(points []store.Point, prefix string) string {
	last := 0
	for _, p := range points {
		if number, ok := strings.CutPrefix(p.Name, prefix); ok {
			n, _ := strconv.ParseUint(number, 10, 30)
			last = max(last, int(n))
		}
	}
	return fmt.Sprint(prefix, last+1)
}

// TakePoint records a sandbox's disks as they are now. It wakes nothing.
func (m *Manager) TakePoint(ctx context.Context, ref string, req api.PointRequest, actor string) (_ api.Point, err error) {
	defer m.timed("point", &err)()
	if req.Name != "" && !api.LegalName(req.Name) {
		return api.Point{}, illegalName(req.Name, "good")
	}
	var p store.Point
	err = m.enqueue(ctx, ref, byUser("point", actor), func(op *operation) (err error) {
		if req.Name, err = op.admitPoint(req); err != nil {
			return err
		}
		if p, err = op.takePoint(req); err != nil {
			return explain("take a point of "+op.current().Name, err, "lull doctor")
		}
		return nil
	})
	if err != nil {
		return api.Point{}, err
	}
	return describePoint(p), nil
}

func (op *operation) admitPoint(req api.PointRequest) (name string, err error) {
	r := op.current()
	if err := needDisk("take a point of", r); err != nil {
		return "", err
	}
	points, err := op.manager.points(r.ID)
	switch {
	case err != nil:
		return "", err
	case req.Memory && !lifecycle.Live(r.State):
		return "", api.Errorf(api.CodeWrongState, "%s has no memory to keep: it is %s", r.Name, r.State).WithHint("lull point take %s", r.Name)
	case len(points) >= api.MaxPoints:
		return "", api.Errorf(api.CodeRefused, "a sandbox has at most %d points", api.MaxPoints).WithHint("lull point rm %s %s", r.Name, points[0].Name)
	case slices.ContainsFunc(points, func(p store.Point) bool { return p.Name == req.Name }):
		return "", api.Errorf(api.CodeExists, "%s already has a point %s", r.Name, req.Name).WithHint("choose another name, or: lull point rm %s %s", r.Name, req.Name)
	case req.Name == "":
		return nextName(points, "p"), nil
	}
	return req.Name, nil
}

func (op *operation) takePoint(req api.PointRequest) (p store.Point, err error) {
	m, id := op.manager, op.sandbox.id
	pending := store.Point{ID: newID("pt"), Sandbox: id, Pending: new(store.Pending)}
	if err := m.Store.PutPoint(pending); err != nil {
		return p, err
	}
	disk, p, err := op.capture(engine.CopySpec{Root: id, State: id, Memory: req.Memory}, m.logsOf(id, pending.ID))
	if p.ID, p.Name = pending.ID, req.Name; err == nil {
		defer disk.Discard()
		err = disk.Keep(op.ctx, p.ID)
	}
	if err == nil {
		p.Bytes = m.sizeOf(op.ctx, p.ID)
		err = m.Store.PutPoint(p)
	}
	if err != nil {
		return p, errors.Join(err, m.freePoint(pending))
	}
	return p, nil
}

func (m *Manager) sizeOf(ctx context.Context, id string) int64 {
	sizes, err := m.Engines.DiskUsage(ctx, []string{id})
	if err != nil {
		slog.Warn("measure a point", "error", err)
	}
	return sizes[id]
}

// RemovePoint frees a restore point, and returns it as it was.
func (m *Manager) RemovePoint(ctx context.Context, ref, name, actor string) (api.Point, error) {
	var p store.Point
	err := m.enqueue(ctx, ref, byUser("point", actor), func(op *operation) (err error) {
		if p, err = op.findPoint(name); err != nil {
			return err
		}
		return m.freePoint(p)
	})
	if err != nil {
		return api.Point{}, err
	}
	return describePoint(p), nil
}

// freePoint needs no free space.
func (m *Manager) freePoint(p store.Point) error {
	// Half a point must never be offered.
	if err := m.Store.NotePoint(store.Point{ID: p.ID, Sandbox: p.Sandbox, Pending: new(store.Pending)}, nil); err != nil {
		return err
	}
	if err := errors.Join(m.Engines.Of(p.ID).RemoveDisk(context.Background(), p.ID), os.RemoveAll(m.Home.Processes(p.ID))); err != nil {
		return err
	}
	return m.Store.DropPoint(p.ID)
}

// freePoints frees those of a sandbox that chosen picks, which sees the newest first.
func (m *Manager) freePoints(id string, chosen func(store.Point) bool) error {
	points, err := m.Store.Points(id)
	for _, p := range slices.Backward(points) {
		if chosen(p) {
			err = errors.Join(err, m.freePoint(p))
		}
	}
	return err
}
