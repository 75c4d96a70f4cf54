package vm

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lull/internal/durable"
	"lull/internal/engine"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/kit"
)

// A base is an image as a file system. The engine keeps one for each list of layers, in a folder
// with that list, for new disks to link to.
const (
	baseFile   = "ext4"
	layersFile = "layers.json"
)

func (e *Engine) basePath(layers []string) string {
	sum := sha256.Sum256([]byte(strings.Join(layers, " ")))
	return e.Path(basesDir, hex.EncodeToString(sum[:12]))
}

func (e *Engine) withBase(ctx context.Context, k kit.Kit, layers []string, progress func(string), use func(file string) error) error {
	dir := e.basePath(layers)
	err := e.ensure(ctx, dir, func() error {
		progress("make a disk of the image")
		draft := e.Scratch()
		defer func() { _ = os.RemoveAll(draft) }()
		size, err := e.LayerBytes(ctx, layers)
		if err == nil {
			err = errors.Join(engine.CheckRoom(e.Root, size), os.Mkdir(draft, 0o700))
		}
		if err != nil {
			return err
		}
		if err := errors.Join(keepers.WriteJSON(filepath.Join(draft, layersFile), layers), k.MakeBase(ctx, e.Images, layers, filepath.Join(draft, baseFile))); err != nil {
			return fmt.Errorf("make a disk of the image: %w", err)
		}
		return durable.Publish(draft, dir)
	})
	if err != nil {
		return err
	}
	return use(filepath.Join(dir, baseFile))
}

// SweepLayers implements engine.Engine. It also frees the bases of images that have lost a layer.
func (e *Engine) SweepLayers(ctx context.Context, keep map[string]bool) (freed int64, err error) {
	disks, err := os.ReadDir(e.Path(keepers.DisksDir))
	if err != nil {
		return 0, err
	}
	needed := map[string]bool{}
	maps.Copy(needed, keep)
	for _, entry := range disks {
		d, _ := e.readDisk(entry.Name())
		for _, layer := range d.Layers {
			needed[layer] = true
		}
	}
	if freed, err = e.Images.SweepLayers(ctx, needed); err != nil {
		return freed, err
	}
	bases, err := os.ReadDir(e.Path(basesDir))
	for _, entry := range bases {
		var layers []string
		dir, retired := e.Path(basesDir, entry.Name()), e.Scratch()
		if keepers.ReadJSON(filepath.Join(dir, layersFile), &layers) == nil && slices.ContainsFunc(layers, func(layer string) bool { return !e.HasLayer(layer) }) {
			freed += allocated(filepath.Join(dir, baseFile))
			err = errors.Join(err, os.Rename(dir, retired), os.RemoveAll(retired))
		}
	}
	return freed, err
}
