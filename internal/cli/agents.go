package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"lull/api"
)

func registerAgent(flags *pflag.FlagSet, choice *api.AgentChoice) {
	flags.StringVar(&choice.Agent, "agent", "", "an agent to start from: claude-code, pi or codex")
	flags.StringVar(&choice.Base, "base", "", "the image that the agent is installed on (default: lab)")
	flags.BoolVar(&choice.Rebuild, "rebuild", false, "if the image is out of date, build it again first")
	flags.BoolFunc("use-current", "if the image is out of date, use it as it is", func(text string) error {
		use, err := strconv.ParseBool(text)
		choice.UseCurrent = &use
		return err
	})
}

// create makes a sandbox. On a terminal it asks about a missing account, and an image that is out of date.
func (a *app) create(ctx context.Context, req api.CreateRequest) (sandbox api.Sandbox, err error) {
	undecided := req.UseCurrent == nil && !req.Rebuild
	if undecided {
		req.UseCurrent = new(false)
	}
	for {
		sandbox, err = watch(ctx, a, req.Name, "creating "+cmp.Or(req.Name, "a sandbox"), func() (api.Sandbox, error) { return a.host().Create(ctx, req) })
		switch {
		case err == nil:
			a.noteUnenforced(sandbox)
			a.noteUnreached(ctx, sandbox)
			a.warnOfNoAgent(sandbox)
			a.noteSkipped(ctx, sandbox)
			return sandbox, nil
		case api.IsCode(err, api.CodeNeedsAccount) && req.Account == "" && a.canAsk():
			req.Account, err = a.askForAccount(ctx, a.agentIn(ctx, cmp.Or(req.Agent, req.Image)))
		case api.IsCode(err, api.CodeOutOfDate) && undecided:
			req.Rebuild, err = a.wantsRebuild(err.Error())
			req.UseCurrent, undecided = nil, false
		}
		if err != nil {
			return sandbox, err
		}
	}
}

func (a *app) canAsk() bool { return !a.json && isTerminal(os.Stdin) && isTerminal(os.Stderr) }

// wantsRebuild never has a script fail, or wait for a build, because a month has passed.
func (a *app) wantsRebuild(why string) (bool, error) {
	if !a.canAsk() {
		if !a.json {
			note("%s. It is used as it is; --rebuild builds it again, and --use-current hides this note", why)
		}
		return false, nil
	}
	picked, err := pick(why+".", "build it again first (--rebuild)", "use it as it is (--use-current)")
	return picked == 0, err
}

// agentIn names the agent in an image, or in the default one, if it has any.
func (a *app) agentIn(ctx context.Context, image string) string {
	if image == "" {
		usual, _ := a.host().Setting(ctx, "defaults.image")
		image = usual.Value
	}
	builds, _ := a.host().Images(ctx)
	if i := slices.IndexFunc(builds, func(build api.Image) bool { return build.Name == image }); i >= 0 {
		return builds[i].Agent
	}
	name, _, _ := strings.Cut(image, "+")
	return name
}

func (a *app) findAgent(ctx context.Context, name string) (api.Agent, error) {
	agents, err := a.host().Agents(ctx)
	if agent, found := agentOfImage(agents, name); found {
		return agent, nil
	}
	return api.Agent{}, cmp.Or(err, error(api.Errorf(api.CodeNotFound, "there is no agent %.60q", name).WithHint("lull create --help")))
}

// noteSkipped tells of the user's files that a new sandbox's agent will not get.
func (a *app) noteSkipped(ctx context.Context, s api.Sandbox) {
	if a.json || s.Image == "lab" {
		return
	}
	agent, _ := a.findAgent(ctx, a.agentIn(ctx, s.Image))
	for _, skipped := range agent.Skipped {
		note("not carried in: %s", skipped)
	}
}
