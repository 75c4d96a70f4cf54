package vm

import (
	"context"
	"os"
	"sync"

	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/kit"
)

// Prepared implements engine.Engine.
func (e *Engine) Prepared(spec engine.Spec) bool {
	k, ok := kit.Current(e.Path(kitsDir))
	d, _ := e.readDisk(spec.ID)
	return ok && !d.crashed() && (d.has(control.RootDisk) || exists(e.basePath(d.Layers))) && exists(e.startPath(e.originOf(k, spec)))
}

// Prepare implements engine.Engine.
func (e *Engine) Prepare(ctx context.Context, spec engine.Spec) error {
	d, err := e.readDisk(spec.ID)
	if err == nil {
		_, err = e.prepare(ctx, spec, d)
	}
	return err
}

// prepare makes what a boot lacks: the kit, the kernel booted at that size, and the disks' files.
func (e *Engine) prepare(ctx context.Context, spec engine.Spec, d disk) (origin keepers.Origin, err error) {
	if err := e.refuseKVM(); err != nil {
		return origin, err
	}
	k, err := e.ensureKit(ctx, spec.Step)
	if err != nil {
		return origin, err
	}
	origin = e.originOf(k, spec)
	if err := e.ensureStart(ctx, origin, spec.Step); err != nil {
		return origin, err
	}
	return origin, e.ensureDisks(ctx, k, d, spec.Step)
}

func (e *Engine) ensureKit(ctx context.Context, progress func(string)) (kit.Kit, error) {
	dir := e.Path(kitsDir)
	if k, ok := kit.Current(dir); ok {
		return k, nil
	}
	done, err := e.making.take(ctx, dir)
	if err != nil {
		return "", err
	}
	defer done()
	if k, ok := kit.Current(dir); ok {
		return k, nil
	}
	return kit.Prepare(ctx, dir, progress)
}

// turns is a lock for each name.
type turns struct {
	mu    sync.Mutex
	taken map[string]chan struct{}
}

func (t *turns) take(ctx context.Context, name string) (done func(), err error) {
	for {
		t.mu.Lock()
		other, taken := t.taken[name]
		if !taken {
			defer t.mu.Unlock()
			if t.taken == nil {
				t.taken = map[string]chan struct{}{}
			}
			own := make(chan struct{})
			t.taken[name] = own
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.taken, name)
				close(own)
			}, nil
		}
		t.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// ensure calls create unless path exists.
func (e *Engine) ensure(ctx context.Context, path string, create func() error) error {
	if exists(path) {
		return nil
	}
	done, err := e.making.take(ctx, path)
	if err != nil {
		return err
	}
	defer done()
	if exists(path) {
		return nil
	}
	return create()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
