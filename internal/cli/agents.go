package cli

import (
	"cmp"
	"context"

	"github.com/spf13/pflag"

	"lull/api"
)

func registerAgent(flags *pflag.FlagSet, choice *api.AgentChoice) {
	flags.StringVar(&choice.Agent, "agent", "", "an agent to start from: claude-code, pi or codex")
	flags.StringVar(&choice.Base, "base", "", "the image that the agent is installed on (default: lab)")
	flags.BoolVar(&choice.Rebuild, "rebuild", false, "if the image is out of date, build it again first")
	flags.BoolVar(&choice.UseCurrent, "use-current", false, "if the image is out of date, use it as it is")
}

func (a *app) create(ctx context.Context, req api.CreateRequest) (api.Sandbox, error) {
	sandbox, err := watch(ctx, a, req.Name, "creating "+cmp.Or(req.Name, "a sandbox"), func() (api.Sandbox, error) { return a.host().Create(ctx, req) })
	a.noteUnenforced(sandbox)
	a.noteUnreached(ctx, sandbox)
	a.warnOfNoAgent(sandbox)
	return sandbox, err
}
