package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"lull/api"
)

// Images lists the builds of images, the newest first.
func (c *Client) Images(ctx context.Context) ([]api.Image, error) {
	return call[[]api.Image](ctx, c, http.MethodGet, "/images", nil)
}

// ImageCache measures the cached steps of Dockerfiles.
func (c *Client) ImageCache(ctx context.Context) (api.ImageCache, error) {
	return call[api.ImageCache](ctx, c, http.MethodGet, "/images/cache", nil)
}

// Bake prepares an image, unless it is ready. If ctx ends first, the work goes on.
func (c *Client) Bake(ctx context.Context, image string) (api.Image, error) {
	return call[api.Image](ctx, c, http.MethodPost, "/images"+segment(image)+"/bake", nil)
}

// Rebake is Bake for an image that is to be made or pulled again, though it is ready.
func (c *Client) Rebake(ctx context.Context, image string) (api.Image, error) {
	return call[api.Image](ctx, c, http.MethodPost, "/images"+segment(image)+"/bake?rebuild=true", nil)
}

// PullImage fetches what a registry now has under that name. If ctx ends first, the work goes on.
func (c *Client) PullImage(ctx context.Context, image string) (api.Image, error) {
	return call[api.Image](ctx, c, http.MethodPost, "/images"+segment(image)+"/pull", nil)
}

// ImportImage keeps the image in an OCI, Docker or root-file-system tar, compressed or not.
// An empty name leaves that to the tar.
func (c *Client) ImportImage(ctx context.Context, name string, tar io.Reader) (api.Image, error) {
	return call[api.Image](ctx, c, http.MethodPost, "/images/import?as="+url.QueryEscape(name), tar)
}

// RemoveImage takes an image's name away. The sandboxes that stand on it keep their builds.
func (c *Client) RemoveImage(ctx context.Context, image string) (api.ImagesFreed, error) {
	return call[api.ImagesFreed](ctx, c, http.MethodDelete, "/images"+segment(image), nil)
}

// PruneImages frees cached steps, and superseded builds that nothing needs. With all, it also
// frees unused images that can be pulled or baked again.
func (c *Client) PruneImages(ctx context.Context, all bool) (api.ImagesFreed, error) {
	return call[api.ImagesFreed](ctx, c, http.MethodPost, "/images/prune?all="+strconv.FormatBool(all), nil)
}
