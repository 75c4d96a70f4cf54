package client

import (
	"context"
	"net/http"

	"lull/api"
)

// Images lists the prepared images.
func (c *Client) Images(ctx context.Context) ([]api.Image, error) {
	return call[[]api.Image](ctx, c, http.MethodGet, "/images", nil)
}

// Bake prepares an image, unless it is ready. If ctx ends first, the work goes on.
func (c *Client) Bake(ctx context.Context, image string) (api.Image, error) {
	return call[api.Image](ctx, c, http.MethodPost, "/images"+segment(image)+"/bake", nil)
}
