package client

import (
	"context"
	"fmt"
	"net/http"

	"lull/api"
)

// Network describes what a sandbox may reach.
func (c *Client) Network(ctx context.Context, name string) (api.Network, error) {
	return call[api.Network](ctx, c, http.MethodGet, sandboxPath(name)+"/network", nil)
}

// ChangeNetwork changes a sandbox's rules, at once. Set changes its mode.
func (c *Client) ChangeNetwork(ctx context.Context, name string, change api.NetworkChange) (api.Network, error) {
	return call[api.Network](ctx, c, http.MethodPatch, sandboxPath(name)+"/network", change)
}

// NetworkLog returns the gateway's kept verdicts, the oldest first.
func (c *Client) NetworkLog(ctx context.Context, name string) ([]api.Verdict, error) {
	return call[[]api.Verdict](ctx, c, http.MethodGet, sandboxPath(name)+"/network/log", nil)
}

// FollowNetworkLog gives the kept verdicts and then each new one, until the sandbox is removed.
func (c *Client) FollowNetworkLog(ctx context.Context, name string) (*Subscription[api.Verdict], error) {
	return subscribe[api.Verdict](ctx, c, sandboxPath(name)+"/network/events")
}

// Ports lists a sandbox's ports.
func (c *Client) Ports(ctx context.Context, name string) ([]api.Port, error) {
	return call[[]api.Port](ctx, c, http.MethodGet, sandboxPath(name)+"/ports", nil)
}

// AddPort has the host listen for a server in a sandbox.
func (c *Client) AddPort(ctx context.Context, name string, req api.PortRequest) (api.Port, error) {
	return call[api.Port](ctx, c, http.MethodPost, sandboxPath(name)+"/ports", req)
}

// RemovePort removes the forwards that have port as the host's or, if there are none, as the guest's.
func (c *Client) RemovePort(ctx context.Context, name string, port int) ([]api.Port, error) {
	return call[[]api.Port](ctx, c, http.MethodDelete, fmt.Sprint(sandboxPath(name), "/ports/", port), nil)
}
