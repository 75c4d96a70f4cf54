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
	files  []*mirror.File // the large ones
}

// BeginCopy implements engine.Engine.
func (e *Engine) BeginCopy(ctx context.Context, spec engine.CopySpec) (_ engine.Copy, err error) {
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
	return e.beginCopy(ctx, from, newManifest(layers, spec.LimitMiB), spec.Memory)
}

func (e *Engine) beginCopy(ctx context.Context, from map[string]disk, manifest diskManifest, memory bool) (engine.Copy, error) {
	c := &diskCopy{engine: e, disk: disk{e.Scratch(), manifest}, from: from, memory: memory}
	err := os.Mkdir(c.dir, 0o700)
	for name, source := range from {
		if source.has(name) {
			err = errors.Join(err, os.Link(source.base(name), c.base(name)))
			c.files = append(c.files, &mirror.File{From: source.changes(name), To: c.changes(name)})
		}
	}
	if memory {
		// Each machine writes to its RAM file, so no two can share one.
		c.files = append(c.files, &mirror.File{From: from[control.RootDisk].path(control.RAMFile), To: c.path(control.RAMFile)})
	}
	if err == nil {
		err = c.eachFile(ctx, (*mirror.File).Approach)
	}
	if err != nil {
		c.Discard()
		return nil, err
	}
	return c, nil
}

func (c *diskCopy) eachFile(ctx context.Context, do func(*mirror.File, context.Context) error) error {
	var all errgroup.Group
	for _, f := range c.files {
		all.Go(func() error { return do(f, ctx) })
	}
	return all.Wait()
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
	if err := c.eachFile(ctx, (*mirror.File).Finish); err != nil || !c.memory {
		return err
	}
	return c.takeMemory(ctx, c.from[control.RootDisk])
}

// takeMemory comes once the copy has its source's RAM file.
func (c *diskCopy) takeMemory(ctx context.Context, source disk) (err error) {
	e, dir := c.engine, c.path(keepers.MemoryDir)
	var m memoryManifest
	if exists(source.path(keepers.MemoryDir)) {
		var files []*os.File
		if m, files, err = e.openMemory(source); err != nil {
			return fmt.Errorf("its saved memory cannot be used: %w", err)
		}
		defer control.CloseFiles(files...)
		m.RAMWritten, err = writtenAt(c.path(control.RAMFile))
		err = errors.Join(err, os.Mkdir(dir, 0o700))
		for i, name := range control.VMFiles {
			err = errors.Join(err, os.Link(files[i].Name(), filepath.Join(dir, name)))
		}
	} else {
		m, err = e.saveMemory(ctx, source.id(), c.disk, dir)
	}
	if err != nil {
		return err
	}
	m.Generation = c.Generation
	return keepers.WriteJSON(filepath.Join(dir, keepers.ManifestFile), m)
}

func (c *diskCopy) Again(ctx context.Context) (engine.Copy, error) {
	again, err := c.engine.beginCopy(ctx, map[string]disk{control.RootDisk: c.disk, control.StateDisk: c.disk}, newManifest(c.Layers, c.LimitMiB), c.memory)
	if err != nil {
		return nil, err
	}
	if err := again.Catch(ctx); err != nil {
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
