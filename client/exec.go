package client

import (
	"context"
	"net/http"

	"lull/api"
)

// Run runs a command to its end, with every default. A command that fails is no
// error: see ExitCode.
func (c *Client) Run(ctx context.Context, name string, argv ...string) (api.RunResult, error) {
	return c.Exec(ctx, name, api.RunRequest{ExecRequest: api.ExecRequest{Argv: argv}})
}

// Exec is Run with options.
func (c *Client) Exec(ctx context.Context, name string, req api.RunRequest) (api.RunResult, error) {
	if err := checkExec(req.ExecRequest, req.Stdin); err != nil {
		return api.RunResult{}, err
	}
	return call[api.RunResult](ctx, c, http.MethodPost, sandboxPath(name)+"/exec", req)
}

func checkExec(req api.ExecRequest, more ...string) error {
	return checkText(req.Env, append(append(more, req.User, req.Workdir), req.Argv...))
}

// Start starts a command, and returns once the sandbox is awake and has it. The
// caller must call Wait.
func (c *Client) Start(ctx context.Context, name string, req api.StreamRequest) (*Stream, error) {
	if err := checkExec(req.ExecRequest); err != nil {
		return nil, err
	}
	return c.dial(ctx, sandboxPath(name)+"/exec", req)
}
