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
	"lull/internal/engine/keepers"
)

// What a sandbox's folder holds, beside its keeper's lock and socket.
const (
	upperDir = disktool.UpperDir
	workDir  = disktool.WorkDir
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
	d.dir = filepath.Join(keepers.DisksDir, id)
	if err := keepers.ReadJSON(e.Path(d.dir, keepers.ManifestFile), &d.diskManifest); err != nil {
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

// NewDisk implements engine.Engine.
func (e *Engine) NewDisk(ctx context.Context, id string, layers []string) error {
	draft := e.Scratch()
	err := os.Mkdir(draft, 0o700)
	if err == nil {
		err = errors.Join(disktool.MakeEmpty(draft), keepers.WriteSynced(filepath.Join(draft, keepers.ManifestFile), newManifest(layers, 0)))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	return e.Install(ctx, draft, id)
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
	draft := e.Scratch()
	if err := e.tool(ctx, disktool.Seal, keepers.Child{}, d.upper(), draft); err != nil {
		return 0, err
	}
	sizes, err := e.measure(ctx, draft)
	if err == nil {
		err = durable.Publish(draft, e.Path(layersDir, layer))
	}
	if err != nil {
		return 0, errors.Join(err, e.remove(context.WithoutCancel(ctx), draft))
	}
	return sizes[draft], e.remove(ctx, e.Path(d.dir))
}

// DiskUsage implements engine.Engine.
func (e *Engine) DiskUsage(ctx context.Context, ids []string) (map[string]int64, error) {
	paths := make([]string, len(ids))
	for i, id := range ids {
		paths[i] = filepath.Join(keepers.DisksDir, id)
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
	return e.tool(ctx, disktool.Remove, keepers.Child{}, path)
}
