package dockerfile

import (
	"cmp"
	"context"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/store"
)

const (
	scratch  = "scratch"
	platform = "linux/" + runtime.GOARCH
)

var (
	// usualPath is what a command gets in an image that sets no PATH.
	usualPath = variables{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}

	platformArgs = variables{
		"BUILDPLATFORM=" + platform, "BUILDOS=linux", "BUILDARCH=" + runtime.GOARCH, "BUILDVARIANT=",
		"TARGETPLATFORM=" + platform, "TARGETOS=linux", "TARGETARCH=" + runtime.GOARCH, "TARGETVARIANT=",
	}
)

// plan is a stage, or an image that a stage needs, with all of its variables put in.
type plan struct {
	// base is the image at the bottom. It is empty for scratch.
	base store.Image
	// parent is what the stage starts from. An image has none.
	parent *plan
	steps  []step
	layers int
	config api.ImageConfig
	args   variables
	// ownCmd is set once the stage itself has given a CMD.
	ownCmd bool
}

// step is an instruction that changes files.
type step struct {
	instruction
	action action
}

// planner works out the stages that a target needs. It runs nothing.
type planner struct {
	expander
	ctx     context.Context
	file    *File
	given   map[string]string
	context *Context
	fetch   func(name string) (store.Image, error)

	globals variables
	stages  map[int]*plan
	// order has each plan after those that it needs.
	order []*plan
}

// planTarget returns the plans in order. The last is the target's.
func planTarget(ctx context.Context, f *File, opts Options, fetch func(name string) (store.Image, error)) ([]*plan, error) {
	p := &planner{
		expander: expander{escape: f.escape}, ctx: ctx, file: f, given: opts.Args, context: opts.Context, fetch: fetch,
		globals: platformArgs, stages: map[int]*plan{},
	}
	target := len(f.stages) - 1
	if opts.Target != "" {
		if target = f.stageNamed(opts.Target); target < 0 {
			return nil, api.Errorf(api.CodeInvalid, "the Dockerfile has no stage named %.60q", opts.Target).WithHint("give --target a name that follows AS in a FROM")
		}
	}
	if err := checkSupport(f.globals...); err != nil {
		return nil, err
	}
	for _, in := range f.globals {
		if p.globals = p.declare(in, p.globals, nil); p.err != nil {
			return nil, in.refuse("%v", p.err)
		}
	}
	_, err := p.stage(target)
	return p.order, err
}

func (p *planner) stage(index int) (*plan, error) {
	if done := p.stages[index]; done != nil {
		return done, nil
	}
	s := p.file.stages[index]
	if err := cmp.Or(checkSupport(s.from), checkSupport(s.body...)); err != nil {
		return nil, err
	}
	if wanted := p.word(s.from.flag("--platform"), p.globals); wanted != "" && !strings.HasPrefix(wanted+"/", platform+"/") {
		return nil, s.from.refuse("FROM --platform=%s is not supported: this machine is %s", wanted, platform)
	}
	parent, err := p.origin(s.from, p.word(s.from.words[0], p.globals), index)
	if err != nil {
		return nil, err
	}
	pl := &plan{base: parent.base, parent: parent, config: parent.config, args: parent.args, layers: parent.layers}
	for _, in := range s.body {
		action, err := p.apply(pl, in, index)
		if p.err != nil && err == nil {
			err = in.refuse("%v", p.err)
		}
		if err != nil {
			return nil, err
		} else if action == nil {
			continue
		}
		if pl.steps, pl.layers = append(pl.steps, step{in, action}), pl.layers+1; pl.layers > engine.MaxLayers {
			return nil, in.refuse("the image would have over %d layers", engine.MaxLayers).WithHint("join some RUNs with &&")
		}
	}
	p.stages[index], p.order = pl, append(p.order, pl)
	return pl, nil
}

// origin plans what a FROM or a --from names: a stage before the given one, or else an image.
func (p *planner) origin(in instruction, name string, before int) (*plan, error) {
	if p.err != nil {
		return nil, in.refuse("%v", p.err)
	} else if name == "" {
		return nil, in.refuse("the image's name is empty").WithHint("give its ARG a value: --build-arg NAME=VALUE")
	}
	index := p.file.stageNamed(name)
	if n, err := strconv.ParseUint(name, 10, 31); err == nil && in.name != "FROM" {
		index = int(n)
	}
	if index >= 0 && index < before {
		return p.stage(index)
	} else if index >= 0 && in.name != "FROM" {
		return nil, in.refuse("--from=%s is not an earlier stage", name)
	}
	image := new(plan)
	if name != scratch {
		var err error
		if image.base, err = p.fetch(name); err != nil {
			return nil, in.blame(err)
		}
	}
	image.config, image.layers, p.order = image.base.Config, max(1, len(image.base.Layers)), append(p.order, image)
	return image, nil
}

// scope returns a stage's variables. An ENV hides an ARG of the same name.
func (pl *plan) scope() []variables { return []variables{pl.config.Env, pl.args, usualPath} }

// resolve makes a path absolute.
func (pl *plan) resolve(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", pl.config.Workdir, name)
}

// argv returns the command of a RUN, a CMD or an ENTRYPOINT.
func (pl *plan) argv(words []string, json bool) []string {
	switch {
	case json:
		return words
	case len(pl.config.Shell) == 0:
		return []string{"/bin/sh", "-c", strings.Join(words, " ")}
	}
	return append(slices.Clip(pl.config.Shell), strings.Join(words, " "))
}

// apply adds an instruction to its stage, and returns what it does to files, if anything.
func (p *planner) apply(pl *plan, in instruction, index int) (action, error) {
	scope := pl.scope()
	switch in.name {
	case "RUN":
		return p.planRun(pl, in)
	case "COPY", "ADD":
		return p.planCopy(pl, in, index)
	case "WORKDIR":
		pl.config.Workdir = pl.resolve(p.word(in.words[0], scope...))
		return folder{Path: pl.config.Workdir, Owner: pl.config.User}, nil
	case "ARG":
		pl.args = p.declare(in, pl.args, pl.config.Env)
	case "ENV":
		// The parser gives a name, a value and what stood between them.
		for entry := range slices.Chunk(in.words, 3) {
			pl.config.Env = p.set(pl.config.Env, p.word(entry[0], scope...), p.word(entry[1], scope...))
		}
	case "USER":
		pl.config.User = p.word(in.words[0], scope...)
	case "SHELL":
		pl.config.Shell = in.words
	case "CMD":
		pl.config.Cmd, pl.ownCmd = pl.argv(in.words, in.json), true
	case "ENTRYPOINT":
		if pl.config.Entrypoint = pl.argv(in.words, in.json); !pl.ownCmd {
			// Those were the arguments of another program.
			pl.config.Cmd = nil
		}
	}
	return nil, nil
}

func (p *planner) set(list variables, name, value string) variables {
	list, err := list.with(name, value)
	p.fail(err)
	return list
}

// declare returns args with those of an ARG. A value comes from the request, or else the
// instruction, or else an ARG before the first FROM.
func (p *planner) declare(in instruction, args, env variables) variables {
	for _, word := range in.words {
		name, fallback, hasFallback := strings.Cut(word, "=")
		value, ok := p.given[name]
		if !ok && hasFallback {
			value, ok = p.word(fallback, env, args, usualPath), true
		} else if !ok {
			value, ok = p.globals.get(name)
		}
		if ok {
			args = p.set(args, name, value)
		}
	}
	return args
}
