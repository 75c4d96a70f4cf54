package dockerfile

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"lull/api"
	"lull/internal/link"
	"lull/internal/screen"
)

// folder is a WORKDIR: it makes a folder that is missing.
type folder struct{ Path, Owner string }

func (f folder) apply(ctx context.Context, _ *build, sandbox Sandbox) error {
	_, err := sandbox.Change(ctx, link.Files{Op: link.FileMkdir, Path: []byte(f.Path), User: f.Owner}, nil)
	return err
}

// run is a RUN.
type run struct {
	Command link.Command
	// Script is a heredoc that names its own interpreter. It is put at scriptPath.
	Script string
	// Caches are the targets of cache mounts, which are ordinary folders here.
	Caches []folder
}

// scriptPath is in memory, and so in no layer.
const scriptPath = "/dev/shm/dockerfile-script"

func (p *planner) planRun(pl *plan, in instruction) (action, error) {
	r := run{Command: link.Command{Env: slices.Concat(pl.args, pl.config.Env), User: pl.config.User, Workdir: pl.resolve(".")}}
	for _, flag := range in.flags {
		mount := map[string]string{"type": "bind"}
		for field := range strings.SplitSeq(p.word(strings.TrimPrefix(flag, "--mount="), pl.scope()...), ",") {
			key, value, _ := strings.Cut(field, "=")
			mount[strings.ToLower(key)] = value
		}
		switch target := cmp.Or(mount["target"], mount["dst"], mount["destination"]); {
		case p.err != nil:
		case mount["type"] == "bind":
			return nil, in.refuse("RUN --mount=type=bind is not supported").WithHint("COPY the files in before that line")
		case mount["type"] != "cache":
			return nil, in.refuse("RUN --mount=type=%s is not supported", mount["type"])
		case mount["from"] != "":
			return nil, in.refuse("RUN --mount=type=cache with from= is not supported")
		case target == "":
			return nil, in.refuse("RUN --mount=type=cache needs a target")
		default:
			r.Caches = append(r.Caches, folder{pl.resolve(target), cmp.Or(mount["uid"], "0") + ":" + cmp.Or(mount["gid"], "0")})
		}
	}
	r.Command.Argv = pl.argv(in.words, in.json)
	if len(in.heredocs) == 0 {
		return r, nil
	}
	script := in.words[0]
	if parser.MustParseHeredoc(script) != nil {
		script = contentOf(in.heredocs[0])
	} else {
		// The shell reads these itself.
		for _, doc := range in.heredocs {
			script += "\n" + doc.Content + doc.Name
		}
	}
	r.Command.Argv = pl.argv([]string{script}, false)
	if line, _, _ := strings.Cut(script, "\n"); strings.HasPrefix(line, "#!") {
		r.Script, r.Command.Argv = script, []string{scriptPath}
	}
	return r, nil
}

func contentOf(doc parser.Heredoc) string {
	if doc.Chomp {
		return parser.ChompHeredocContent(doc.Content)
	}
	return doc.Content
}

func (r run) apply(ctx context.Context, b *build, sandbox Sandbox) error {
	for _, cache := range r.Caches {
		if err := cache.apply(ctx, b, sandbox); err != nil {
			return err
		}
	}
	if r.Script != "" {
		write := link.Files{Op: link.FileWrite, Path: []byte(scriptPath), Mode: new(uint32(0o755))}
		if _, err := sandbox.Change(ctx, write, strings.NewReader(r.Script)); err != nil {
			return err
		}
	}
	out := &output{tell: b.Tell}
	code, err := sandbox.Run(ctx, r.Command, (&screen.Guard{TextOnly: true}).Writer(out))
	if err != nil || code == 0 {
		return err
	}
	failure := api.Errorf(api.CodeRefused, "it exited with code %d", code).WithHint("fix that line and build again; the steps before it are cached")
	if refused := sandbox.Refused(ctx); len(refused) > 0 {
		failure.Message += ", and the network refused it " + strings.Join(refused, ", ")
		rules := strings.Join(refused, ",")
		if strings.ContainsAny(rules, "*[") {
			rules = "'" + rules + "'"
		}
		failure.Hint = "if it needs that, add: --allow " + rules
	}
	if last := out.last(); last != "" {
		failure.Message += "; its last output:\n" + last
	}
	return failure
}
