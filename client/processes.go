package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"lull/api"
)

func processPath(name, process string) string {
	return sandboxPath(name) + "/processes" + segment(process)
}

func checkProcess(req api.ProcessRequest) error {
	return checkExec(api.ExecRequest{Argv: req.Argv, Env: req.Env, User: req.User, Workdir: req.Workdir})
}

// Spawn starts a named process, which runs on with nobody listening.
func (c *Client) Spawn(ctx context.Context, name string, req api.ProcessRequest) (api.Process, error) {
	if err := checkProcess(req); err != nil {
		return api.Process{}, err
	}
	return call[api.Process](ctx, c, http.MethodPost, sandboxPath(name)+"/processes", req)
}

// Processes lists a sandbox's named processes, sessions included.
func (c *Client) Processes(ctx context.Context, name string) ([]api.Process, error) {
	return call[[]api.Process](ctx, c, http.MethodGet, sandboxPath(name)+"/processes", nil)
}

// Process describes a named process.
func (c *Client) Process(ctx context.Context, name, process string) (api.Process, error) {
	return call[api.Process](ctx, c, http.MethodGet, processPath(name, process), nil)
}

// WaitProcess returns once a process has ended for good.
func (c *Client) WaitProcess(ctx context.Context, name, process string) (api.Process, error) {
	return call[api.Process](ctx, c, http.MethodGet, processPath(name, process)+"/wait", nil)
}

// Kill ends a process and all that it started, and returns when they have gone. With a
// signal other than 0 it only sends that.
func (c *Client) Kill(ctx context.Context, name, process string, signal int) (api.Process, error) {
	return call[api.Process](ctx, c, http.MethodPost, processPath(name, process)+"/kill", api.KillRequest{Signal: signal})
}

// RemoveProcess ends a process, and forgets it and its log.
func (c *Client) RemoveProcess(ctx context.Context, name, process string) (api.Process, error) {
	return call[api.Process](ctx, c, http.MethodDelete, processPath(name, process), nil)
}

// RestartProcess starts a process afresh, ending it first if it is alive.
func (c *Client) RestartProcess(ctx context.Context, name, process string) (api.Process, error) {
	return call[api.Process](ctx, c, http.MethodPost, processPath(name, process)+"/restart", nil)
}

// Logs copies a process's output to w: the last tail lines, or all that is kept if tail
// is negative. With follow it goes on until the process has ended for good.
func (c *Client) Logs(ctx context.Context, name, process string, tail int, follow bool, w io.Writer) error {
	return c.copy(ctx, w, fmt.Sprint(processPath(name, process), "/logs?tail=", tail, "&follow=", follow))
}

// Sessions lists the processes that have a terminal.
func (c *Client) Sessions(ctx context.Context, name string) ([]api.Process, error) {
	return call[[]api.Process](ctx, c, http.MethodGet, sandboxPath(name)+"/sessions", nil)
}

// Up starts or wakes a sandbox, and returns its image's own session, which it starts at
// the given size if need be.
func (c *Client) Up(ctx context.Context, name string, size api.TerminalSize) (api.Process, error) {
	return call[api.Process](ctx, c, http.MethodPost, sandboxPath(name)+"/up", size)
}

// Screen returns a session's live or saved screen. The session may be left empty.
func (c *Client) Screen(ctx context.Context, name, session string, scrollback bool) (api.Screen, error) {
	return call[api.Screen](ctx, c, http.MethodGet, fmt.Sprint(sandboxPath(name), "/screen?session=", url.QueryEscape(session), "&scrollback=", scrollback), nil)
}

// Attach joins a session, whose output starts with its whole screen. The caller must
// call Wait, and detaches by ending Wait's context.
func (c *Client) Attach(ctx context.Context, name string, req api.AttachRequest) (*Stream, error) {
	if req.Start != nil {
		if err := checkProcess(*req.Start); err != nil {
			return nil, err
		}
	}
	return c.dial(ctx, sandboxPath(name)+"/attach", req)
}
