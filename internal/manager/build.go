package manager

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

	"lull/api"
	"lull/internal/dockerfile"
	"lull/internal/image"
	"lull/internal/settings"
	"lull/internal/store"
)

// NewBuild checks a request and takes in files, a tar of its context. It returns a function that
// runs the build, until ctx ends. The context is kept until then too.
func (m *Manager) NewBuild(ctx context.Context, req api.BuildRequest, files io.Reader) (func(tell func(api.BuildEvent)) (api.Image, error), error) {
	if err := m.checkCreate(req.For); err != nil {
		return nil, err
	}
	if req.Name == "" {
		return nil, invalid("the image has no name").WithHint("add --as NAME")
	}
	name, err := image.CleanNewName(req.Name)
	if err != nil {
		return nil, err
	}
	file, opts, err := m.prepareBuild(ctx, req)
	if err != nil {
		return nil, err
	}
	if opts.Context, err = m.readContext(ctx, files); err != nil {
		return nil, explain("build "+name, err, "lull doctor")
	}
	return func(tell func(api.BuildEvent)) (api.Image, error) {
		built, err := m.runBuild(ctx, name, file, opts, tell)
		return image.Describe(built), err
	}, nil
}

// runBuild calls tell from outside the job, so that a caller who has stopped reading cannot keep that from ending.
func (m *Manager) runBuild(ctx context.Context, name string, file *dockerfile.File, opts dockerfile.Options, tell func(api.BuildEvent)) (built store.Image, err error) {
	events := make(chan api.BuildEvent)
	go func() {
		defer close(events)
		built, err = m.Images.Make(ctx, name, func(ctx context.Context, job *image.Job) (store.Image, error) {
			opts.Job, opts.Tell = job, func(event api.BuildEvent) {
				select {
				case events <- event:
				case <-ctx.Done():
				}
			}
			built, err := dockerfile.Build(ctx, file, opts)
			if current, _ := m.Images.Current(name); err == nil && current.Source == built.Source {
				return current, nil
			}
			return built, err
		})
	}()
	for event := range events {
		tell(event)
	}
	return built, err
}

// buildRecipe runs a Dockerfile of Lull's own, which reads no files, and returns the result unrecorded.
func (m *Manager) buildRecipe(ctx context.Context, job *image.Job, text string, args map[string]string) (store.Image, error) {
	file, opts, err := m.prepareBuild(ctx, api.BuildRequest{Dockerfile: text, Args: args, Network: api.NetworkStandard})
	if err != nil {
		return store.Image{}, err
	}
	opts.Job, opts.Tell = job, func(api.BuildEvent) {}
	built, err := dockerfile.Build(ctx, file, opts)
	if api.IsCode(err, api.CodeRefused) {
		// Neither the Dockerfile nor its network is the user's to change.
		err = api.AsError(err).WithHint("check that this machine can install packages, and run the command again")
	}
	return built, err
}

// checkCreate refuses a sandbox that could not be made, whatever its image holds.
func (m *Manager) checkCreate(req *api.CreateRequest) error {
	if req == nil {
		return nil
	}
	// The name comes first, since the image's may be made from it.
	if req.Name != "" {
		if err := cmp.Or(checkChanges(api.SetRequest{Name: &req.Name}), m.checkNameFree(req.Name)); err != nil {
			return err
		}
	}
	_, err := m.newRecord(*req)
	return err
}

// prepareBuild returns all of a build's options but its job, its listener and its context.
func (m *Manager) prepareBuild(ctx context.Context, req api.BuildRequest) (*dockerfile.File, dockerfile.Options, error) {
	limits := api.SetRequest{CPUs: req.CPUs, MemoryMiB: req.MemoryMiB}
	file, err := dockerfile.Parse(req.Dockerfile)
	if err = cmp.Or(err, checkChanges(limits), checkStrings("list of build arguments", slices.Collect(maps.Values(req.Args)))); err != nil {
		return nil, dockerfile.Options{}, err
	}
	like := store.Sandbox{CPUs: m.Settings.Int(settings.DefaultCPUs), MemoryMiB: max(api.BuildMemoryMiB, m.Settings.Int(settings.LabMemoryMiB))}
	applyChanges(&like, limits)
	like.Network, err = m.firstRules(ctx, api.CreateRequest{Network: req.Network, Allow: req.Allow, Deny: req.Deny})
	return file, dockerfile.Options{
		Library: m.Images, Args: req.Args, Target: req.Target, NoCache: req.NoCache,
		Start: func(ctx context.Context, on store.Image, forCommands bool) (dockerfile.Sandbox, error) {
			return m.startBuilder(ctx, like, on, forCommands)
		},
	}, err
}

// readContext keeps a context until ctx ends.
func (m *Manager) readContext(ctx context.Context, files io.Reader) (*dockerfile.Context, error) {
	spool, err := image.NewSpool(string(m.Home))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = spool.Close() })
	sent, err := dockerfile.ReadContext(files, spool)
	if err == nil {
		// The server notices a caller that leaves only once the body has been read.
		_, err = io.Copy(io.Discard, files)
	}
	return sent, err
}
