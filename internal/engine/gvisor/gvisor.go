// Package gvisor is the engine that runs each sandbox on gVisor's kernel.
//
// This package is the host's side. Its subpackages are the other processes: the
// keeper, the sentry and the disk tool. docs/architecture.md says how they fit.
package gvisor

import (
	"context"

	"lull/internal/build"
	"lull/internal/engine"
	"lull/internal/engine/keepers"
)

// Name is how users name this engine.
const Name = "gvisor"

// format is the version of the manifests, and of the layout that they describe.
const format = 2

// layersDir has one immutable tree for each layer.
const layersDir = "layers"

// Engine implements engine.Engine.
type Engine struct {
	*keepers.Site
	verdicts verdicts
}

var _ engine.Engine = (*Engine)(nil)

// New returns the engine that keeps its files in root, and boots from b.
func New(root string, b build.Build) (*Engine, error) {
	site, err := keepers.NewSite(root, b, []string{build.Keeper, build.Sentry}, layersDir)
	if err != nil {
		return nil, err
	}
	e := &Engine{Site: site}
	site.Remove = e.remove
	return e, nil
}

// Tidy implements engine.Engine.
func (e *Engine) Tidy(ctx context.Context) (builds []string, err error) {
	// A host tidies as it starts, and its first wake should not wait for this.
	go keepers.CPUFeatures()
	needs, err := e.Site.Tidy(ctx)
	for _, origin := range needs {
		builds = append(builds, origin.Build)
	}
	return builds, err
}
