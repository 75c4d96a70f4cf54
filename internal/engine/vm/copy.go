package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"lull/internal/durable"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/mirror"
)

// diskCopy implements engine.Copy.
type diskCopy struct {
	engine *Engine
	disk   // its own, in the trash until it is kept
	// from has the source of each of bothDisks that is not to be blank.
	from   map[string]disk
	memory bool
}

// BeginCopy implements engine.Engine.
func (e *Engine) BeginCopy(_ context.Context, spec engine.CopySpec) (_ engine.Copy, err error) {
	from, layers := map[string]disk{}, spec.Layers
	for name, id := range map[string]string{control.RootDisk: spec.Root, control.StateDisk: spec.State} {
		if id == "" {
			continue
		} else if from[name], err = e.readDisk(id); err != nil {
			return nil, err
		} else if name == control.RootDisk {
			layers = from[name].Layers
		}
	}
	return e.newCopy(from, newManifest(layers, spec.LimitMiB), spec.Memory)
}

func (e *Engine) newCopy(from map[string]disk, manifest diskManifest, memory bool) (*diskCopy, error) {
	c := &diskCopy{engine: e, disk: disk{e.Scratch(), manifest}, from: from, memory: memory}
	return c, os.Mkdir(c.dir, 0o700)
}

func (d disk) id() string { return filepath.Base(d.dir) }

func (c *diskCopy) Catch(ctx context.Context) error {
	e := c.engine
	for _, source := range c.from {
		var err error
		if e.KeeperPID(source.id()) != 0 {
			_, _, err = e.Ask(ctx, source.id(), control.OpSync)
		} else if source.crashed() {
			err = os.WriteFile(c.path(uncheckedFile), nil, 0o600)
		}
		if err != nil {
			return err
		}
	}
	var all errgroup.Group
	for name, source := range c.from {
		if source.has(name) {
			all.Go(func() error {
				return errors.Join(os.Link(source.base(name), c.base(name)), copyFile(ctx, source.changes(name), c.changes(name)))
			})
		}
	}
	if c.memory {
		all.Go(func() error { return c.takeMemory(ctx, c.from[control.RootDisk]) })
	}
	return all.Wait()
}

// takeMemory gives the copy a RAM file of its own, since each machine writes to its file.
func (c *diskCopy) takeMemory(ctx context.Context, source disk) (err error) {
	e, dir := c.engine, c.path(keepers.MemoryDir)
	var m memoryManifest
	if exists(source.path(keepers.MemoryDir)) {
		var files []*os.File
		if m, files, err = e.openMemory(source); err != nil {
			return fmt.Errorf("its saved memory cannot be used: %w", err)
		}
		defer control.CloseFiles(files...)
		err = os.Mkdir(dir, 0o700)
		for i, name := range control.VMFiles {
			err = errors.Join(err, os.Link(files[i].Name(), filepath.Join(dir, name)))
		}
	} else {
		m, err = e.saveMemory(ctx, source.id(), dir, "")
	}
	if err == nil {
		err = copyFile(ctx, source.path(control.RAMFile), c.path(control.RAMFile))
	}
	if err == nil {
		m.RAMWritten, err = writtenAt(c.path(control.RAMFile))
	}
	if err != nil {
		return err
	}
	m.Generation = c.Generation
	return keepers.WriteJSON(filepath.Join(dir, keepers.ManifestFile), m)
}

func copyFile(ctx context.Context, from, to string) error {
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(ctx, from, target), target.Close())
}

func fill(ctx context.Context, from string, to *os.File) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer control.CloseFiles(source)
	return mirror.Contents(ctx, source, to)
}

func (c *diskCopy) Again(ctx context.Context) (engine.Copy, error) {
	again, err := c.engine.newCopy(map[string]disk{control.RootDisk: c.disk, control.StateDisk: c.disk}, newManifest(c.Layers, c.LimitMiB), c.memory)
	if err == nil {
		err = again.Catch(ctx)
	}
	if err != nil {
		again.Discard()
		return nil, err
	}
	return again, nil
}

func (c *diskCopy) Keep(ctx context.Context, id string) error {
	err := keepers.WriteJSON(c.path(keepers.ManifestFile), c.diskManifest)
	if err == nil {
		err = durable.SyncAll(c.dir)
	}
	if err != nil {
		return err
	}
	return c.engine.Install(ctx, c.dir, id)
}

func (c *diskCopy) Seal(ctx context.Context, layer string) (int64, error) {
	return c.engine.seal(ctx, c.disk, layer)
}

func (c *diskCopy) Discard() { _ = os.RemoveAll(c.dir) }
