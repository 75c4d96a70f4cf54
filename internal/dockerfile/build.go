package dockerfile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"lull/api"
	"lull/internal/image"
	"lull/internal/link"
	"lull/internal/store"
)

// Sandbox is a running sandbox that is the build's own. Its calls end with their contexts.
type Sandbox interface {
	// Run returns a command's exit code. Its output and its errors both go to output.
	Run(ctx context.Context, cmd link.Command, output io.Writer) (code int, err error)
	// Change makes a call on files that takes input, or none, and Read one that sends data.
	Change(ctx context.Context, req link.Files, input io.Reader) (link.Reply, error)
	Read(ctx context.Context, req link.Files) (io.Reader, error)
	// Refused returns a few of the rules that would have let it reach what it tried to.
	Refused(ctx context.Context) []string
	// Seal ends its programs, and makes a layer of what has changed.
	Seal(ctx context.Context, layer string) (bytes int64, err error)
	// Discard frees all that it has, sealed or not.
	Discard()
}

// Options is what a build works with.
type Options struct {
	Library *image.Library
	Job     *image.Job
	// Start boots a sandbox on a recorded step. One that is not for commands has no network, and
	// starts with exactly the step's files.
	Start func(ctx context.Context, on store.Image, forCommands bool) (Sandbox, error)
	// Tell gets each step and its output.
	Tell func(api.BuildEvent)

	// Context holds what COPY and ADD read. If it is nil they find nothing.
	Context *Context
	Args    map[string]string
	Target  string
	NoCache bool
}

// action is what a step does. Its JSON must hold all that the result depends on, apart
// from the files that it starts with.
type action interface {
	apply(ctx context.Context, b *build, sandbox Sandbox) error
}

type build struct {
	Options
	// results has the last step of each plan that has been carried out.
	results      map[*plan]store.Image
	begun, steps int
}

// Build returns the image that f describes, not yet recorded. Its Source is the same
// whenever its layers and configuration are.
func Build(ctx context.Context, f *File, opts Options) (store.Image, error) {
	b := &build{Options: opts, results: map[*plan]store.Image{}}
	plans, err := planTarget(ctx, f, opts, func(name string) (store.Image, error) { return b.fetch(ctx, name) })
	if err != nil {
		return store.Image{}, err
	}
	for _, pl := range plans {
		b.steps += len(pl.steps)
	}
	for _, pl := range plans {
		if b.results[pl], err = b.carryOut(ctx, pl); err != nil {
			return store.Image{}, err
		}
	}
	target := plans[len(plans)-1]
	top := b.results[target]
	result := store.Image{Kind: api.ImageBuilt, Layers: top.Layers, Bytes: top.Bytes, Config: target.config, Baked: target.base.Baked, Agent: target.base.Agent}
	result.Source = hashOf(result)
	return result, nil
}

// hashOf is for this package's own values, which always encode.
func hashOf(values ...any) string {
	data, _ := json.Marshal(values)
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

func (b *build) fetch(ctx context.Context, name string) (store.Image, error) {
	name, err := image.CleanName(name)
	if err != nil {
		return store.Image{}, err
	}
	if _, ready := b.Library.Current(name); !ready {
		b.Tell(api.BuildEvent{Preparing: name})
	}
	base, err := b.Library.Ensure(ctx, name)
	if err != nil {
		return base, err
	}
	return base, b.Job.Keep(base)
}

func (b *build) carryOut(ctx context.Context, pl *plan) (top store.Image, err error) {
	if pl.parent == nil {
		return b.bottom(ctx, pl.base)
	}
	top = b.results[pl.parent]
	for _, s := range pl.steps {
		if top, err = b.step(ctx, top, s); err != nil {
			return top, s.blame(err)
		}
	}
	return top, nil
}

// cached returns the newest step with that source, and keeps it.
func (b *build) cached(source string) (store.Image, bool) {
	found, ok := b.Library.Find(func(i store.Image) bool { return i.Kind == api.ImageStep && i.Source == source })
	return found, ok && b.Job.Keep(found) == nil
}

// bottom returns a step with an image's files. A step has no configuration and no agent, so
// a sandbox on it gets no user, working folder or state folders from the image.
func (b *build) bottom(ctx context.Context, base store.Image) (store.Image, error) {
	first := store.Image{Kind: api.ImageStep, Layers: base.Layers, Bytes: base.Bytes, Baked: base.Baked, Source: hashOf(base.Layers, base.Baked)}
	if found, ok := b.cached(first.Source); ok {
		return found, nil
	}
	if len(first.Layers) == 0 {
		// A disk needs a layer, even for scratch.
		first.Layers = []string{b.newLayer()}
		if err := b.Library.Layers.AddLayer(ctx, first.Layers[0], bytes.NewReader(make([]byte, emptyTarBytes))); err != nil {
			return first, err
		}
	}
	return b.Job.Record("", first)
}

const emptyTarBytes = 1024

func (b *build) newLayer() string {
	layer := image.NewID()
	b.Job.KeepLayer(layer)
	return layer
}

func (b *build) step(ctx context.Context, parent store.Image, s step) (store.Image, error) {
	var read []string
	if c, ok := s.action.(copying); ok && c.stage != nil {
		read = b.results[c.stage].Layers
	}
	// Layers name files that never change, so a step that is made again misses the cache for all after it.
	source := hashOf(parent.Layers, parent.Baked, s.name, s.action, read)
	b.begun++
	title := fmt.Sprintf("[%d/%d] %.200s", b.begun, b.steps, s.text)
	if found, ok := b.cached(source); ok && !b.NoCache {
		b.Tell(api.BuildEvent{Step: title, Line: s.line, Cached: true})
		return found, nil
	}
	b.Job.Progress(title)
	b.Tell(api.BuildEvent{Step: title, Line: s.line})
	sandbox, err := b.Start(ctx, parent, s.name == "RUN")
	if err != nil {
		return parent, err
	}
	defer sandbox.Discard()
	if err := s.action.apply(ctx, b, sandbox); err != nil {
		return parent, err
	}
	layer := b.newLayer()
	size, err := sandbox.Seal(ctx, layer)
	if err != nil {
		return parent, err
	}
	return b.Job.Record("", store.Image{
		Kind: api.ImageStep, Layers: append(slices.Clip(parent.Layers), layer), Bytes: parent.Bytes + size, Baked: parent.Baked, Source: source,
	})
}
