// Package vm is the engine that runs each sandbox on a Linux kernel of its own, under QEMU.
//
// This package is the host's side. The keeper stands by QEMU, and package inside is the machine's
// first process. docs/architecture.md says how they fit.
package vm

import (
	"context"
	"errors"
	"os"
	"strings"

	"lull/api"
	"lull/internal/build"
	"lull/internal/engine"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/kit"
)

// Name is how users name this engine.
const Name = "vm"

// format is the version of the manifests, and of the layout that they describe.
const format = 1

// The engine's folders, beside those of a keepers.Site.
const (
	kitsDir   = "kits"
	basesDir  = "bases"  // a file system for each list of layers
	startsDir = "starts" // a booted kernel for each size of machine
)

// Options is what the engine needs.
type Options struct {
	// Root is the folder for its files.
	Root  string
	Build build.Build
	// Images has the layers, which serve every engine.
	Images Images
	// Accel returns control.KVM or control.TCG.
	Accel func() string
}

// Images is a store of layers that can make a file system of some.
type Images interface {
	engine.Layers
	kit.Overlayer
}

// Engine implements engine.Engine.
type Engine struct {
	*keepers.Site
	Images
	accel func() string
	// making has one caller make each thing that is prepared on first use.
	making turns
}

var _ engine.Engine = (*Engine)(nil)

// New returns the engine. It fetches nothing until a sandbox needs it.
func New(opts Options) (*Engine, error) {
	site, err := keepers.NewSite(opts.Root, opts.Build, []string{build.Keeper}, kitsDir, basesDir, startsDir)
	if err != nil {
		return nil, err
	}
	return &Engine{Site: site, Images: opts.Images, accel: opts.Accel}, nil
}

// Limits implements engine.Engine.
func (e *Engine) Limits() api.Limits {
	limits := e.Site.Limits()
	limits.Disk = true
	return limits
}

// Tidy implements engine.Engine.
func (e *Engine) Tidy(ctx context.Context) (builds []string, err error) {
	disks, err := os.ReadDir(e.Path(keepers.DisksDir))
	for _, entry := range disks {
		id := entry.Name()
		if strings.HasPrefix(id, errandPrefix) {
			if m, adoptErr := e.Site.Adopt(id); adoptErr == nil {
				err = errors.Join(err, m.Kill(ctx))
			}
			err = errors.Join(err, e.RemoveDisk(ctx, id))
		}
		e.freeRAM(id)
	}
	needs, tidyErr := e.Site.Tidy(ctx)
	kits := map[string]bool{}
	for _, origin := range needs {
		builds, kits[origin.Kit] = append(builds, origin.Build), true
	}
	if err = errors.Join(err, tidyErr); err == nil {
		err = errors.Join(kit.Sweep(e.Path(kitsDir), kits), e.sweepStarts())
	}
	return builds, err
}
