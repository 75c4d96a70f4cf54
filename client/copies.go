package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"lull/api"
)

func (c *Client) replace(ctx context.Context, path string, opts api.ReplaceOptions, query string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodPost, fmt.Sprint(path, "?no_point=", opts.NoPoint, query), nil)
}

// Reset takes a sandbox's root disk back to its image, and leaves it stopped.
func (c *Client) Reset(ctx context.Context, name string, opts api.ReplaceOptions) (api.Sandbox, error) {
	return c.replace(ctx, sandboxPath(name)+"/reset", opts, "")
}

// Rebuild is Reset to the newest build of the sandbox's image, or of another unless that is empty.
func (c *Client) Rebuild(ctx context.Context, name, image string, opts api.ReplaceOptions) (api.Sandbox, error) {
	return c.replace(ctx, sandboxPath(name)+"/rebuild", opts, "&image="+url.QueryEscape(image))
}

// Revert takes a sandbox back to a restore point.
func (c *Client) Revert(ctx context.Context, name, point string, opts api.ReplaceOptions) (api.Sandbox, error) {
	return c.replace(ctx, sandboxPath(name)+"/points"+segment(point)+"/revert", opts, "")
}

// Points lists a sandbox's restore points, the oldest first.
func (c *Client) Points(ctx context.Context, name string) ([]api.Point, error) {
	return call[[]api.Point](ctx, c, http.MethodGet, sandboxPath(name)+"/points", nil)
}

// TakePoint takes a restore point.
func (c *Client) TakePoint(ctx context.Context, name string, req api.PointRequest) (api.Point, error) {
	return call[api.Point](ctx, c, http.MethodPost, sandboxPath(name)+"/points", req)
}

// RemovePoint frees a restore point, and returns it as it was.
func (c *Client) RemovePoint(ctx context.Context, name, point string) (api.Point, error) {
	return call[api.Point](ctx, c, http.MethodDelete, sandboxPath(name)+"/points"+segment(point), nil)
}

// Fork makes copies of a sandbox.
func (c *Client) Fork(ctx context.Context, name string, req api.ForkRequest) ([]api.Sandbox, error) {
	if err := checkText(nil, []string{req.Workspace}); err != nil {
		return nil, err
	}
	return call[[]api.Sandbox](ctx, c, http.MethodPost, sandboxPath(name)+"/fork", req)
}

// Diff says what a fork has changed in its checkout.
func (c *Client) Diff(ctx context.Context, name string, withPatch bool) (api.Diff, error) {
	return call[api.Diff](ctx, c, http.MethodGet, fmt.Sprint(sandboxPath(name), "/diff?patch=", withPatch), nil)
}

// MakeTemplate makes an image of a sandbox's root disk.
func (c *Client) MakeTemplate(ctx context.Context, name, template string) (api.Image, error) {
	return call[api.Image](ctx, c, http.MethodPost, sandboxPath(name)+"/template", api.TemplateRequest{Name: template})
}
