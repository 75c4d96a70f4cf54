package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"lull/api"
)

// Wherever a method takes a name, a sandbox's id serves too.

func sandboxPath(name string) string { return "/sandboxes" + segment(name) }

// Create makes a sandbox, and starts it unless req.Start is false.
func (c *Client) Create(ctx context.Context, req api.CreateRequest) (api.Sandbox, error) {
	if err := checkText(req.Env, append([]string{req.Workspace}, req.Command...)); err != nil {
		return api.Sandbox{}, err
	}
	return call[api.Sandbox](ctx, c, http.MethodPost, "/sandboxes", req)
}

// checkText refuses what JSON would silently change.
func checkText(env map[string]string, texts []string) error {
	for name, value := range env {
		texts = append(texts, name, value)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return api.Errorf(api.CodeInvalid, "%.60q is not UTF-8 text", text).WithHint("pass raw bytes on standard input")
		}
	}
	return nil
}

// Get describes a sandbox.
func (c *Client) Get(ctx context.Context, name string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodGet, sandboxPath(name), nil)
}

// List describes the sandboxes, the oldest first.
func (c *Client) List(ctx context.Context, withDeleted bool) ([]api.Sandbox, error) {
	return call[[]api.Sandbox](ctx, c, http.MethodGet, fmt.Sprint("/sandboxes?all=", withDeleted), nil)
}

// Do carries out a verb, such as api.Hibernate, and returns when it is done. If
// ctx ends first, the work goes on.
func (c *Client) Do(ctx context.Context, name string, verb api.Verb) (api.Sandbox, error) {
	if verb == api.Remove {
		return c.Remove(ctx, name, false)
	}
	return call[api.Sandbox](ctx, c, http.MethodPost, sandboxPath(name)+segment(string(verb)), nil)
}

// DoGently is Do, after giving a program less than three seconds old the rest of that time.
func (c *Client) DoGently(ctx context.Context, name string, verb api.Verb) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodPost, sandboxPath(name)+segment(string(verb))+"?grace=true", nil)
}

// Remove frees a sandbox's disk. One that has programs needs force, which kills them.
func (c *Client) Remove(ctx context.Context, name string, force bool) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodDelete, fmt.Sprint(sandboxPath(name), "?force=", force), nil)
}

// Set changes a sandbox's settings.
func (c *Client) Set(ctx context.Context, name string, req api.SetRequest) (api.SetResult, error) {
	return call[api.SetResult](ctx, c, http.MethodPatch, sandboxPath(name), req)
}

// WakeAt has the host wake or start a sandbox at a time, in place of any set before. The zero time is never.
func (c *Client) WakeAt(ctx context.Context, name string, at time.Time) (api.Sandbox, error) {
	text := "never"
	if !at.IsZero() {
		text = at.Format(time.RFC3339Nano)
	}
	result, err := c.Set(ctx, name, api.SetRequest{WakeAt: &text})
	return result.Sandbox, err
}

// Wait returns once a sandbox is in one of the states.
func (c *Client) Wait(ctx context.Context, name string, states ...api.State) (api.Sandbox, error) {
	list := make([]string, len(states))
	for i, state := range states {
		list[i] = string(state)
	}
	return call[api.Sandbox](ctx, c, http.MethodGet, sandboxPath(name)+"/wait?state="+url.QueryEscape(strings.Join(list, ",")), nil)
}

// History returns a sandbox's transitions, the oldest first.
func (c *Client) History(ctx context.Context, name string) ([]api.Transition, error) {
	return call[[]api.Transition](ctx, c, http.MethodGet, sandboxPath(name)+"/history", nil)
}

// Boots returns a sandbox's kept boots and wakes, the latest first.
func (c *Client) Boots(ctx context.Context, name string) ([]api.Boot, error) {
	return call[[]api.Boot](ctx, c, http.MethodGet, sandboxPath(name)+"/boots", nil)
}

// Console copies the console of a kept boot to w; boot 1 is the latest. With
// follow it goes on until the run ends.
func (c *Client) Console(ctx context.Context, name string, boot int, follow bool, w io.Writer) error {
	return c.copy(ctx, w, fmt.Sprint(sandboxPath(name), "/console?boot=", boot, "&follow=", follow))
}

// Prune drops the records of sandboxes that were deleted at least olderThan ago.
func (c *Client) Prune(ctx context.Context, olderThan time.Duration) (api.Pruned, error) {
	return call[api.Pruned](ctx, c, http.MethodPost, fmt.Sprint("/prune?older_than_s=", int64(olderThan.Seconds())), nil)
}
