package vm

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"lull/internal/engine"
	"lull/internal/engine/control"
)

// errandSize is that of a machine that the engine runs for itself.
var errandSize = engine.Spec{CPUs: 2, MemoryMiB: 1024}

// SealDisk implements engine.Engine.
func (e *Engine) SealDisk(ctx context.Context, id, layer string) (bytes int64, err error) {
	d, err := e.readDisk(id)
	if err != nil {
		return 0, err
	}
	return e.seal(ctx, d, layer)
}

// seal has a fresh guest compare the root disk with its base, since the host reads no file system
// that a guest has written. The tar is then unpacked like any other that is not trusted.
func (e *Engine) seal(ctx context.Context, d disk, layer string) (int64, error) {
	tar, out := io.Pipe()
	exported := make(chan struct{})
	go func() {
		defer close(exported)
		out.CloseWithError(e.export(ctx, d, out))
	}()
	err := e.AddLayer(ctx, layer, tar, d.Layers...)
	_ = tar.Close()
	if <-exported; err != nil {
		return 0, err
	}
	bytes, err := e.LayerBytes(ctx, []string{layer})
	return bytes, errors.Join(err, os.RemoveAll(d.dir))
}

func (e *Engine) export(ctx context.Context, source disk, tar io.Writer) error {
	if !source.has(control.RootDisk) {
		return nil
	}
	return e.errand(ctx, func(spec engine.Spec, d disk) error {
		base := source.base(control.RootDisk)
		err := errors.Join(os.Link(base, d.base(control.RootDisk)), os.Link(source.changes(control.RootDisk), d.changes(control.RootDisk)), d.begin(control.StateDisk, base))
		if err != nil {
			return err
		}
		spec.CPUs, spec.MemoryMiB = errandSize.CPUs, errandSize.MemoryMiB
		m, err := e.Boot(ctx, spec)
		if err != nil {
			return err
		}
		defer func() { _ = m.Kill(context.WithoutCancel(ctx)) }()
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer control.CloseFiles(r)
		both, ctx := errgroup.WithContext(ctx)
		both.Go(func() error {
			defer control.CloseFiles(w)
			_, _, err := e.Ask(ctx, spec.ID, control.OpExport, w)
			return err
		})
		both.Go(func() error {
			defer context.AfterFunc(ctx, func() { _ = r.Close() })()
			_, err := io.Copy(tar, r)
			return err
		})
		return both.Wait()
	})
}
