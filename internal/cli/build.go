package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
)

const buildHelp = `

DIR, by default this folder, holds what COPY and ADD read, less what .dockerignore lists.
Each step runs in a sandbox, with no secrets, and is cached.

Supported: FROM, RUN, COPY, ADD, ARG, ENV, USER, WORKDIR, ENTRYPOINT, CMD and SHELL, with stages and heredocs.
Accepted, to no effect: LABEL, MAINTAINER, EXPOSE, VOLUME, STOPSIGNAL, HEALTHCHECK, --link and cache mounts.
Refused: ONBUILD, ADD of a URL, other mounts, and other options.`

func (a *app) buildCommand() *cobra.Command {
	var (
		cmd       *cobra.Command
		req       api.BuildRequest
		limits    resources
		file, tag string
		args      []string
	)
	cmd = a.command("build [DIR]", "Build an image from a Dockerfile", func(ctx context.Context, dirs []string) error {
		changes, err := limits.changes()
		switch err = cmp.Or(err, refuseEmpty(cmd.Flags(), "as", "tag", "file", "target", "network")); {
		case err != nil:
			return err
		case req.Name != "" && tag != "":
			return usageError("--as and --tag exclude each other")
		case req.Name == "" && tag == "":
			return api.Errorf(api.CodeInvalid, "the image needs a name").WithHint("add: --as NAME")
		case len(dirs) > 0 && dirs[0] == "":
			return usageError("DIR is empty")
		}
		dir := append(dirs, ".")[0]
		req.Name, req.Args, req.CPUs, req.MemoryMiB = cmp.Or(req.Name, tag), parseBuildArgs(args), changes.CPUs, changes.MemoryMiB
		image, err := a.buildImage(ctx, req, cmp.Or(file, filepath.Join(dir, "Dockerfile")), dir)
		if err != nil {
			return err
		}
		return a.answer(image, "%s is ready (%s)", image.Name, formatSize(image.Bytes))
	})
	cmd.Long = cmd.Short + "." + buildHelp
	flags := cmd.Flags()
	flags.StringVar(&req.Name, "as", "", "the image's name")
	flags.StringVarP(&tag, "tag", "t", "", "the same as --as")
	flags.StringVarP(&file, "file", "f", "", "the Dockerfile (default: DIR/Dockerfile)")
	flags.StringArrayVar(&args, "build-arg", nil, "give an ARG a value: NAME=VALUE, or NAME for the value that it has here")
	flags.StringVar(&req.Target, "target", "", "the stage to build (default: the last)")
	flags.BoolVar(&req.NoCache, "no-cache", false, "run every step again")
	flags.StringVar((*string)(&req.Network), "network", "", modeUsage+" (default: the setting defaults.network)")
	flags.StringSliceVar(&req.Allow, "allow", nil, "also let the steps reach this; see: lull net allow --help")
	flags.StringSliceVar(&req.Deny, "deny", nil, "keep the steps from this")
	limits.flags = flags
	flags.IntVar(&limits.cpus, "cpus", 0, "the most CPUs that a step may use")
	flags.StringVar(&limits.memory, "memory", "", "the most memory that a step may use (default: 2G)")
	return cmd
}

func parseBuildArgs(entries []string) map[string]string {
	args := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		if ok {
			args[name] = value
		}
	}
	return args
}

// buildImage builds from the file dockerfile and the folder contextDir, showing the steps on
// standard error. No link leads it out of contextDir, but those on the way there are followed.
func (a *app) buildImage(ctx context.Context, req api.BuildRequest, dockerfile, contextDir string) (api.Image, error) {
	in, err := openBuildInput(dockerfile, contextDir)
	if err != nil {
		return api.Image{}, err
	}
	req.Dockerfile = in.dockerfile
	files, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := in.pack(w)
		packed <- err
		w.CloseWithError(err)
	}()
	defer func() { _ = files.Close() }()
	show := &buildDisplay{app: a, ctx: ctx, endWait: func() {}}
	defer show.settle()
	image, err := a.host().Build(ctx, req, files, show.event)
	if err != nil && len(packed) > 0 {
		err = cmp.Or(<-packed, err)
	}
	return image, err
}

// buildFor builds a Dockerfile for a sandbox that is about to be made, and returns the request that uses it.
func (a *app) buildFor(ctx context.Context, req api.CreateRequest, dockerfile string) (api.CreateRequest, error) {
	name := cmp.Or(req.Name, "sandbox") + "-image"
	if req.Agent != "" {
		req.Base = name
	} else {
		req.Image = name
	}
	build := api.BuildRequest{Name: name, Network: req.Network, Allow: req.Allow, Deny: req.Deny, CPUs: req.CPUs, For: &req}
	if req.MemoryMiB != nil && *req.MemoryMiB > api.BuildMemoryMiB {
		build.MemoryMiB = req.MemoryMiB
	}
	_, err := a.buildImage(ctx, build, dockerfile, filepath.Dir(dockerfile))
	return req, err
}

// buildDisplay shows a build's events.
type buildDisplay struct {
	app *app
	ctx context.Context
	// endWait takes away the progress of an image that the build waited for.
	endWait func()
	// midLine and coloured say how a step's output has left the terminal.
	midLine, coloured bool
}

func (d *buildDisplay) event(e api.BuildEvent) {
	if d.app.json && !d.app.verbose {
		return
	}
	if e.Output != "" {
		// The host has guarded it.
		fmt.Fprint(os.Stderr, e.Output)
		d.midLine, d.coloured = !strings.HasSuffix(e.Output, "\n"), d.coloured || strings.Contains(e.Output, "\x1b")
		return
	}
	switch d.settle(); {
	case e.Preparing != "":
		d.await(e.Preparing)
	case e.Cached:
		note("%s (cached)", e.Step)
	case e.Step != "":
		note("%s", e.Step)
	}
}

// await shows the progress of another image until the next event.
func (d *buildDisplay) await(image string) {
	note("preparing the %s image", image)
	over, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = watch(d.ctx, d.app, image, "preparing the "+image+" image", func() (struct{}, error) { return <-over, nil })
	}()
	d.endWait = func() {
		close(over)
		<-gone
	}
}

// settle leaves the terminal ready for a line of Lull's own.
func (d *buildDisplay) settle() {
	if d.endWait(); d.coloured {
		fmt.Fprint(os.Stderr, "\x1b[m")
	}
	if d.midLine {
		fmt.Fprintln(os.Stderr)
	}
	d.endWait, d.midLine, d.coloured = func() {}, false, false
}
