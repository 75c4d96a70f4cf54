package gvisor

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"lull/internal/durable"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/gvisor/disktool"
	"lull/internal/engine/keepers"
)

// diskCopy implements engine.Copy.
type diskCopy struct {
	engine *Engine
	disk   // its own, in the trash until it is kept
	root   disk
	memory bool
	// machine is the id of the root's sandbox, if it has one.
	machine string
	tool    *tool
	volume  *os.File // its own, mounted, if it has a limit
}

// BeginCopy implements engine.Engine.
func (e *Engine) BeginCopy(ctx context.Context, spec engine.CopySpec) (_ engine.Copy, err error) {
	c := &diskCopy{engine: e, memory: spec.Memory, machine: spec.Root}
	var state disk
	if c.root.Layers = spec.Layers; spec.Root != "" {
		c.root, err = e.readDisk(spec.Root)
	}
	if err == nil && spec.State != "" {
		state, err = e.readDisk(spec.State)
	}
	if err == nil {
		err = c.begin(ctx, state, spec.LimitMiB)
	}
	if err == nil && spec.Memory {
		// Where there is no machine or this fails, Catch is only slower.
		_, _, _ = e.Ask(ctx, spec.Root, control.OpLoad)
	}
	if err == nil {
		err = c.tool.do(ctx, disktool.Approach)
	}
	if err != nil {
		c.Discard()
		return nil, err
	}
	return c, nil
}

func (c *diskCopy) begin(ctx context.Context, state disk, limitMiB int) (err error) {
	e := c.engine
	c.disk = disk{dir: filepath.Join(keepers.TrashDir, rand.Text()), diskManifest: newManifest(c.root.Layers, limitMiB)}
	if err := os.Mkdir(e.Path(c.dir), 0o700); err != nil {
		return err
	}
	if limitMiB > 0 {
		if c.volume, err = e.makeVolume(ctx, c.disk); err != nil {
			return err
		}
	}
	mounted := []disk{c.disk, c.root}
	if state.dir != c.root.dir {
		mounted = append(mounted, state)
	}
	c.tool, err = e.startTool(keepers.Child{}, mounted, c.files(), c.root.upper(), state.upper())
	return err
}

func (c *diskCopy) Catch(ctx context.Context) error {
	var both errgroup.Group
	// The tool then ends by itself, which nothing need wait for.
	defer func() { _ = c.tool.conn.Close() }()
	both.Go(func() error { return c.tool.do(ctx, disktool.Finish) })
	if c.memory {
		both.Go(func() error { return c.takeMemory(ctx) })
	}
	return both.Wait()
}

func (c *diskCopy) takeMemory(ctx context.Context) error {
	e, dir := c.engine, c.engine.Path(c.dir, keepers.MemoryDir)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if c.machine != "" && !e.HasMemory(c.machine) {
		r, err := e.RunOf(c.machine)
		if err != nil {
			return err
		}
		return e.saveMemory(ctx, c.machine, r, dir, c.Generation)
	}
	// Saved memory never changes, so its files can be shared.
	manifest, files, err := e.openMemory(c.root)
	if err != nil {
		return fmt.Errorf("its saved memory cannot be used: %w", err)
	}
	defer control.CloseFiles(files...)
	for i, name := range control.MemoryFiles {
		if err := os.Link(files[i].Name(), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	manifest.Generation = c.Generation
	return keepers.WriteJSON(filepath.Join(dir, keepers.ManifestFile), manifest)
}

func (c *diskCopy) Again(ctx context.Context) (engine.Copy, error) {
	again := &diskCopy{engine: c.engine, root: c.disk, memory: c.memory}
	err := again.begin(ctx, c.disk, c.LimitMiB)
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
	e := c.engine
	err := keepers.WriteJSON(e.Path(c.dir, keepers.ManifestFile), c.diskManifest)
	if err == nil && c.volume != nil {
		err = control.SyncFileSystem(int(c.volume.Fd()))
	}
	if err == nil {
		err = durable.SyncAll(e.Path(c.dir))
	}
	if err != nil {
		return err
	}
	return e.Install(ctx, e.Path(c.dir), id)
}

func (c *diskCopy) Seal(ctx context.Context, layer string) (int64, error) {
	return c.engine.seal(ctx, c.disk, layer)
}

func (c *diskCopy) Discard() {
	if c.tool != nil {
		c.tool.end()
	}
	if control.CloseFiles(c.volume); c.dir != "" {
		_ = c.engine.remove(context.Background(), c.engine.Path(c.dir))
	}
}

// Exchange implements engine.Engine.
func (e *Engine) Exchange(id, idle string) error {
	d, err := e.readDisk(id)
	if err == nil && d.LimitMiB > 0 {
		// If this fails, the room stays reserved.
		_ = e.trimVolume(d)
	}
	return e.Site.Exchange(id, idle)
}
