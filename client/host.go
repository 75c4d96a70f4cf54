package client

import (
	"context"
	"net/http"
	"net/url"

	"lull/api"
)

// Status describes the host.
func (c *Client) Status(ctx context.Context) (api.HostStatus, error) {
	return call[api.HostStatus](ctx, c, http.MethodGet, "/host", nil)
}

// StopHost hibernates every sandbox that holds memory, and stops the host.
func (c *Client) StopHost(ctx context.Context) (api.HostStopped, error) {
	return call[api.HostStopped](ctx, c, http.MethodPost, "/host/stop", nil)
}

// Doctor checks what sandboxes need of the host's machine.
func (c *Client) Doctor(ctx context.Context) ([]api.Check, error) {
	return call[[]api.Check](ctx, c, http.MethodGet, "/doctor", nil)
}

// SavedMemories lists the saved memory of one sandbox and its points, or of all if name is empty.
func (c *Client) SavedMemories(ctx context.Context, name string) ([]api.SavedMemory, error) {
	return call[[]api.SavedMemory](ctx, c, http.MethodGet, "/memories?sandbox="+url.QueryEscape(name), nil)
}

// VerifyMemory reads all of a saved memory. It wakes nothing.
func (c *Client) VerifyMemory(ctx context.Context, saved api.SavedMemory) (api.Check, error) {
	return call[api.Check](ctx, c, http.MethodGet, sandboxPath(saved.ID)+"/verify?point="+url.QueryEscape(saved.Point), nil)
}

// Settings lists the configuration.
func (c *Client) Settings(ctx context.Context) ([]api.Setting, error) {
	return call[[]api.Setting](ctx, c, http.MethodGet, "/config", nil)
}

// Setting returns one setting.
func (c *Client) Setting(ctx context.Context, key string) (api.Setting, error) {
	return call[api.Setting](ctx, c, http.MethodGet, "/config"+segment(key), nil)
}

// Configure changes one setting.
func (c *Client) Configure(ctx context.Context, key, value string) (api.Setting, error) {
	return call[api.Setting](ctx, c, http.MethodPut, "/config"+segment(key), map[string]string{"value": value})
}

// Events subscribes to one sandbox's events, or to all if name is empty, until the
// host stops. Nothing that happens after it returns is missed.
func (c *Client) Events(ctx context.Context, name string) (*Subscription[api.Event], error) {
	return subscribe[api.Event](ctx, c, "/events?sandbox="+url.QueryEscape(name))
}
