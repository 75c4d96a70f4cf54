package client

import (
	"context"
	"net/http"

	"lull/api"
)

// Agents lists the agents, and the accounts that each can use.
func (c *Client) Agents(ctx context.Context) ([]api.Agent, error) {
	return call[[]api.Agent](ctx, c, http.MethodGet, "/agents", nil)
}
