package gvisor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"lull/internal/durable"
	"lull/internal/engine"
	"lull/internal/engine/gvisor/disktool"
)

// What a sandbox's folder holds, beside its keeper's lock and socket.
const (
	manifestFile = "manifest.json"
	upperDir     = disktool.UpperDir
	workDir      = disktool.WorkDir
	memoryDir    = "memory"
)

// diskManifest describes a root disk.
type diskManifest struct {
	Format int `json:"format"`
	// Generation is new whenever the writable layer is replaced. Saved memory names it.
	Generation string   `json:"generation"`
	Layers     []string `json:"layers"` // the lowest first
	// LimitMiB, unless 0, is the size of its volume.
	LimitMiB int `json:"limit_mib,omitempty"`
}

// plainFormat is that of a disk with no volume, and of saved memory.
const plainFormat = 1

func newManifest(layers []string, limitMiB int) diskManifest {
	m := diskManifest{Format: plainFormat, Generation: rand.Text(), Layers: layers, LimitMiB: limitMiB}
	if limitMiB > 0 {
		m.Format = format
	}
	return m
}

// disk is a manifest and its folder, which is relative to the engine's. The zero disk is none.
type disk struct {
	dir string
	diskManifest
}

// files returns the folder that holds upperDir and workDir.
func (d disk) files() string {
	if d.LimitMiB > 0 {
		return filepath.Join(d.dir, volumeDir)
	}
	return d.dir
}

func (d disk) upper() string {
	if d.dir == "" {
		return ""
	}
	return filepath.Join(d.files(), upperDir)
}

func (e *Engine) readDisk(id string) (d disk, err error) {
	d.dir = filepath.Join(disksDir, id)
	if err := readJSON(e.path(d.dir, manifestFile), &d.diskManifest); err != nil {
		return d, fmt.Errorf("read the sandbox's disk: %w", err)
	}
	if d.Format > format {
		return d, errors.New("a newer Lull made the sandbox's disk")
	}
	return d, nil
}

// Disk implements engine.Engine.
func (e *Engine) Disk(id string) (engine.Disk, error) {
	d, err := e.readDisk(id)
	return engine.Disk{Generation: d.Generation, LimitMiB: d.LimitMiB}, err
}

// scratch returns an unused path that Tidy will clear.
func (e *Engine) scratch() string { return e.path(trashDir, rand.Text()) }

// NewDisk implements engine.Engine.
func (e *Engine) NewDisk(ctx context.Context, id string, layers []string) error {
	draft := e.scratch()
	err := os.Mkdir(draft, 0o700)
	if err == nil {
		err = errors.Join(disktool.MakeEmpty(draft), writeSynced(filepath.Join(draft, manifestFile), newManifest(layers, 0)))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	return e.install(ctx, draft, id)
}

// install makes a synced draft the disk of that id, and frees the one that it replaces.
func (e *Engine) install(ctx context.Context, draft, id string) error {
	replaced, err := durable.Swap(draft, e.path(disksDir, id))
	if replaced || err != nil {
		err = errors.Join(err, e.remove(ctx, draft))
	}
	return err
}

func writeSynced(path string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}

// RemoveDisk implements engine.Engine. It needs no free space.
func (e *Engine) RemoveDisk(ctx context.Context, id string) error {
	if _, err := os.Lstat(e.path(disksDir, id)); err != nil {
		return ignoreMissing(err)
	}
	return e.remove(ctx, e.path(disksDir, id))
}

// SealDisk implements engine.Engine.
func (e *Engine) SealDisk(ctx context.Context, id, layer string) (bytes int64, err error) {
	d, err := e.readDisk(id)
	if err != nil {
		return 0, err
	}
	return e.seal(ctx, d, layer)
}

func (e *Engine) seal(ctx context.Context, d disk, layer string) (bytes int64, err error) {
	draft := e.scratch()
	if err := e.tool(ctx, disktool.Seal, child{}, d.upper(), draft); err != nil {
		return 0, err
	}
	sizes, err := e.measure(ctx, draft)
	if err == nil {
		err = durable.Publish(draft, e.path(layersDir, layer))
	}
	if err != nil {
		return 0, errors.Join(err, e.remove(context.WithoutCancel(ctx), draft))
	}
	return sizes[draft], e.remove(ctx, e.path(d.dir))
}

// DiskUsage implements engine.Engine.
func (e *Engine) DiskUsage(ctx context.Context, ids []string) (map[string]int64, error) {
	paths := make([]string, len(ids))
	for i, id := range ids {
		paths[i] = filepath.Join(disksDir, id)
	}
	byPath, err := e.measure(ctx, paths...)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for i, id := range ids {
		sizes[id] = byPath[paths[i]]
	}
	return sizes, nil
}

// measure returns the bytes under each path.
func (e *Engine) measure(ctx context.Context, paths ...string) (byPath map[string]int64, err error) {
	err = e.readTool(ctx, disktool.Measure, func(output io.Reader) error { return json.NewDecoder(output).Decode(&byPath) }, paths...)
	return byPath, err
}

// remove takes the disk tool only for what the guest's other users own, so that
// most removals work even where no namespace can be made.
func (e *Engine) remove(ctx context.Context, path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	return e.tool(ctx, disktool.Remove, child{}, path)
}
