// Package gvisor is the engine that runs each sandbox on gVisor's kernel.
//
// This package is the host's side. Its subpackages are the other processes: the
// keeper, the sentry and the disk tool. docs/architecture.md says how they fit.
package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"lull/internal/build"
	"lull/internal/cgroup"
	"lull/internal/engine"
)

// Name is how users name this engine.
const Name = "gvisor"

// format is the version of the manifests, and of the layout that they describe.
const format = 2

// The folders of the engine's own folder.
const (
	layersDir = "layers" // one immutable tree for each layer
	disksDir  = "disks"  // one folder for each sandbox
	runsDir   = "runs"   // one record for each keeper
	trashDir  = "trash"  // drafts, and what is being removed
)

// Engine implements engine.Engine.
type Engine struct {
	root   string
	build  build.Build
	parent func() cgroup.Group

	newer    sync.Map // what Newer has answered, by build
	verdicts verdicts
}

var _ engine.Engine = (*Engine)(nil)

// New returns the engine that keeps its files in root, and boots from b.
func New(root string, b build.Build) (*Engine, error) {
	for _, dir := range []string{layersDir, disksDir, runsDir, trashDir} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o700); err != nil {
			return nil, err
		}
	}
	return &Engine{root: root, build: b, parent: cgroup.Parent()}, nil
}

func (e *Engine) path(parts ...string) string {
	return filepath.Join(append([]string{e.root}, parts...)...)
}

// Tidy implements engine.Engine.
func (e *Engine) Tidy(ctx context.Context) (builds []string, err error) {
	// A host tidies as it starts, and its first wake should not wait for this.
	go hostFeatures()
	runs, err := os.ReadDir(e.path(runsDir))
	if err != nil {
		return nil, err
	}
	for _, entry := range runs {
		var r run
		_ = readJSON(e.path(runsDir, entry.Name()), &r)
		if e.keeperPID(entry.Name()) != 0 {
			builds = append(builds, r.Build)
		} else {
			e.release(entry.Name(), r)
		}
	}
	disks, err := os.ReadDir(e.path(disksDir))
	if err != nil {
		return nil, err
	}
	// A manifest that cannot be read may yet be put right, and any build may be the one it needs.
	var unread error
	for _, entry := range disks {
		var m memoryManifest
		if err := readJSON(e.path(disksDir, entry.Name(), memoryDir, manifestFile), &m); err == nil {
			builds = append(builds, m.Build)
		} else {
			unread = errors.Join(unread, ignoreMissing(err))
		}
	}
	trash, err := os.ReadDir(e.path(trashDir))
	for _, entry := range trash {
		err = errors.Join(err, e.remove(ctx, e.path(trashDir, entry.Name())))
	}
	return builds, errors.Join(err, unread)
}

var errDamaged = errors.New("is damaged")

func readJSON(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s %w: %w", path, errDamaged, err)
	}
	return nil
}

func writeJSON(path string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
