package client

import (
	"context"
	"net/http"
	"net/url"

	"lull/api"
)

// Projects lists the records of one folder's sandboxes, or of all if folder is empty, the oldest
// first. That of a deleted sandbox stays until it is pruned.
func (c *Client) Projects(ctx context.Context, folder string) ([]api.Project, error) {
	return call[[]api.Project](ctx, c, http.MethodGet, "/projects?folder="+url.QueryEscape(folder), nil)
}

// SetProject durably replaces a sandbox's project record. It changes nothing else.
func (c *Client) SetProject(ctx context.Context, name string, project api.Project) (api.Project, error) {
	return call[api.Project](ctx, c, http.MethodPut, sandboxPath(name)+"/project", project)
}

// ChangeEnv changes a sandbox's variables, for the commands that start from now on.
func (c *Client) ChangeEnv(ctx context.Context, name string, change api.EnvChange) (api.Sandbox, error) {
	if err := checkText(change.Set, nil); err != nil {
		return api.Sandbox{}, err
	}
	return call[api.Sandbox](ctx, c, http.MethodPatch, sandboxPath(name)+"/env", change)
}

// DockerfileImages lists the images that a build with no arguments could use. One that has a $ in
// it is known only during the build.
func (c *Client) DockerfileImages(ctx context.Context, dockerfile string) ([]string, error) {
	return call[[]string](ctx, c, http.MethodPost, "/builds/images", api.DockerfileText{Dockerfile: dockerfile})
}

// Onboarding says how far first-run set-up has come.
func (c *Client) Onboarding(ctx context.Context) (api.Onboarding, error) {
	return call[api.Onboarding](ctx, c, http.MethodGet, "/onboarding", nil)
}
