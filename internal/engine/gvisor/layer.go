package gvisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"lull/internal/durable"
	"lull/internal/engine/gvisor/disktool"
	"lull/internal/engine/keepers"
)

// AddLayer implements engine.Engine.
func (e *Engine) AddLayer(ctx context.Context, layer string, tar io.Reader, below ...string) error {
	// Not in the trash, which a host clears before it starts: a draft may be large.
	draft := filepath.Join(layersDir, layer+"."+rand.Text())
	defer func() { _ = e.remove(context.WithoutCancel(ctx), e.Path(draft)) }()
	disk, err := e.draftDisk(draft, below)
	if err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(w, tar)
		copied <- err
		_ = w.Close()
	}()
	err = e.tool(ctx, disktool.Unpack, keepers.Child{Stdin: r}, disk...)
	_ = r.Close()
	select {
	case sourceErr := <-copied:
		// A source that fails between two entries looks like a whole tar.
		if sourceErr != nil && !errors.Is(sourceErr, syscall.EPIPE) {
			return sourceErr
		}
	default:
	}
	if err != nil {
		return fmt.Errorf("unpack: %w", err)
	}
	return durable.Publish(e.Path(draft, upperDir), e.Path(layersDir, layer))
}

// draftDisk makes an empty disk over layers, and returns it as the disk tool takes it.
// The paths are relative to the engine's folder, which keeps them clear of overlayfs's separators.
func (e *Engine) draftDisk(draft string, layers []string) ([]string, error) {
	upper, work, lower := filepath.Join(draft, upperDir), filepath.Join(draft, workDir), layerPaths(layers)
	if err := os.MkdirAll(e.Path(work), 0o700); err != nil {
		return nil, err
	}
	slices.Reverse(lower)
	return append([]string{upper, work}, lower...), disktool.MkdirShared(e.Path(upper))
}

func layerPaths(layers []string) (paths []string) {
	for _, layer := range layers {
		paths = append(paths, filepath.Join(layersDir, layer))
	}
	return paths
}

// HasLayer implements engine.Engine.
func (e *Engine) HasLayer(layer string) bool {
	_, err := os.Stat(e.Path(layersDir, layer))
	return err == nil
}

// LayerBytes implements engine.Engine.
func (e *Engine) LayerBytes(ctx context.Context, layers []string) (bytes int64, err error) {
	if len(layers) == 0 {
		return 0, nil
	}
	sizes, err := e.measure(ctx, layerPaths(layers)...)
	for _, size := range sizes {
		bytes += size
	}
	return bytes, err
}

// ReadLayers implements engine.Engine.
func (e *Engine) ReadLayers(ctx context.Context, layers, paths []string, tar io.Writer) error {
	draft := filepath.Join(keepers.TrashDir, rand.Text())
	defer func() { _ = e.remove(context.WithoutCancel(ctx), e.Path(draft)) }()
	disk, err := e.draftDisk(draft, layers)
	if err != nil {
		return err
	}
	return e.readTool(ctx, disktool.Read, func(output io.Reader) error {
		_, err := io.Copy(tar, output)
		return err
	}, slices.Concat(disk, []string{disktool.ThenPaths}, paths)...)
}

// SweepLayers implements engine.Engine.
func (e *Engine) SweepLayers(ctx context.Context, keep map[string]bool) (freed int64, err error) {
	// Whatever the caller's records say, no disk loses a layer.
	disks, err := os.ReadDir(e.Path(keepers.DisksDir))
	if err != nil {
		return 0, err
	}
	under := map[string]bool{}
	for _, entry := range disks {
		d, _ := e.readDisk(entry.Name())
		for _, layer := range d.Layers {
			under[layer] = true
		}
	}
	entries, err := os.ReadDir(e.Path(layersDir))
	var retired []string
	for _, entry := range entries {
		if layer, _, _ := strings.Cut(entry.Name(), "."); !keep[layer] && !under[entry.Name()] {
			// So that no part of a layer is ever taken for the whole.
			name := "." + rand.Text()
			if err := os.Rename(e.Path(layersDir, entry.Name()), e.Path(layersDir, name)); err != nil {
				return 0, err
			}
			retired = append(retired, name)
		}
	}
	if len(retired) == 0 {
		return 0, err
	}
	if err := durable.SyncDir(e.Path(layersDir)); err != nil {
		return 0, err
	}
	freed, _ = e.LayerBytes(ctx, retired)
	for _, name := range retired {
		err = errors.Join(err, e.remove(ctx, e.Path(layersDir, name)))
	}
	return freed, err
}
