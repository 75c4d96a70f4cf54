// Package image keeps the images that sandboxes start from, and makes them.
package image

import (
	"context"
	"io"
	"slices"
	"sync"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/store"
)

// Options is what a Library works with.
type Options struct {
	Store  *store.Store
	Layers engine.Layers
	// Check says whether layers can be unpacked on this machine.
	Check  func(context.Context) []api.Check
	Source Source
	Remote Remote
	// Scratch is a folder on the store's disk.
	Scratch string
	// Publish is told of progress, and Hold keeps the host up during a job.
	Publish func(api.Event)
	Hold    func() (release func())
	// Watch is given a tar of the files of each build of lab that name registries, and then told whether that is whole.
	Watch func(build string) (tar io.Writer, finish func(keep bool) error)
	// Recipe returns the way to make an agent image, or nil if name is not one.
	Recipe func(name string) Maker
	// RunRecipe runs a Dockerfile that needs no context, and returns the result unrecorded.
	RunRecipe func(ctx context.Context, job *Job, dockerfile string, args map[string]string) (store.Image, error)
	// Needed returns the builds that sandboxes and their points stand on, each with the sandboxes' names.
	Needed func() map[string][]string
}

// Library holds a store's images. Its methods may be called concurrently.
type Library struct {
	Options

	// collecting is held while builds and layers are dropped. It is taken before mu.
	collecting sync.Mutex
	// claims has a channel for each layer that a job is making, closed when it has done.
	claims sync.Map

	mu     sync.Mutex
	builds []store.Image // the oldest first
	jobs   []*Job
	// pins counts the holds on each build and layer that nothing recorded may refer to yet.
	pins map[string]int
	// pinned is all that has been pinned at any time in a collection, or nil between two.
	pinned map[string]bool
}

// Open loads a store's images.
func Open(opts Options) (*Library, error) {
	builds, err := opts.Store.Images()
	return &Library{Options: opts, builds: builds, pins: map[string]int{}}, err
}

// Find returns the newest build that is chosen.
func (l *Library) Find(chosen func(store.Image) bool) (store.Image, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.find(chosen)
}

func (l *Library) find(chosen func(store.Image) bool) (store.Image, bool) {
	for _, image := range slices.Backward(l.builds) {
		if chosen(image) {
			return image, true
		}
	}
	return store.Image{}, false
}

// Current returns an image's newest build, if it has one. The name is from CleanName.
func (l *Library) Current(name string) (store.Image, bool) {
	return l.Find(func(image store.Image) bool { return image.Name == name && !image.Removed })
}

// Build returns a build by its id.
func (l *Library) Build(id string) (store.Image, bool) {
	return l.Find(func(image store.Image) bool { return image.Build == id })
}

// Pin keeps a build and its layers until release. It fails if they have just been removed.
func (l *Library) Pin(build string) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, ok := l.find(func(image store.Image) bool { return image.Build == build }); !ok {
		return nil, api.Errorf(api.CodeNotFound, "the image was removed just now").WithHint("run the command again")
	}
	return l.pin(build), nil
}

// pin is called with l.mu held.
func (l *Library) pin(name string) (release func()) {
	if l.pins[name]++; l.pinned != nil {
		l.pinned[name] = true
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.pins[name]--; l.pins[name] == 0 {
			delete(l.pins, name)
		}
	}
}

// Ensure returns an image's newest build, making or pulling it if there is none.
func (l *Library) Ensure(ctx context.Context, name string) (store.Image, error) {
	if image, ok := l.Current(name); ok {
		return image, nil
	}
	maker, err := l.makerOf(name)
	if err != nil {
		return store.Image{}, err
	}
	return l.Share(ctx, name, func(ctx context.Context, job *Job) (store.Image, error) {
		// Another job may have made it since.
		if image, ok := l.Current(name); ok && job.Keep(image) == nil {
			return image, nil
		}
		return maker(ctx, job)
	})
}

// Renew makes or pulls an image again, though it has a build.
func (l *Library) Renew(ctx context.Context, name string) (store.Image, error) {
	maker, err := l.makerOf(name)
	if err != nil {
		return store.Image{}, err
	}
	return l.Share(ctx, name, maker)
}

// Describe returns a build as the API shows it.
func Describe(image store.Image) api.Image {
	v := api.Image{Name: image.Name, Build: image.Build, Kind: image.Kind, Bytes: image.Bytes, BuiltAt: image.BuiltAt, Config: image.Config}
	if image.Kind == api.ImagePulled {
		v.Digest = image.Source
	}
	if image.Agent != nil {
		v.Agent = image.Agent.Name
	}
	return v
}

// List describes the builds that have or had a name, the newest first.
func (l *Library) List() []api.Image {
	needed := l.Needed()
	l.mu.Lock()
	defer l.mu.Unlock()
	list, seen := []api.Image{}, map[string]bool{}
	for _, image := range slices.Backward(l.builds) {
		if image.Name == "" || isMarker(image) {
			continue
		}
		v := Describe(image)
		v.UsedBy = slices.Compact(slices.Sorted(slices.Values(needed[image.Build])))
		v.Removed, v.Superseded = image.Removed, !image.Removed && seen[image.Name]
		list, seen[image.Name] = append(list, v), true
	}
	return list
}
