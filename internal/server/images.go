package server

import (
	"context"
	"net/http"

	"lull/api"
)

// OfImage is the part of a request that picks an image.
type OfImage struct {
	Image string `path:"image" doc:"Its name, with each slash as %2F."`
}

func (s *server) routeImages() {
	m := s.manager
	route(s, call("images", http.MethodGet, "/images", "List the builds of images, the newest first"), func(context.Context, *struct{}) ([]api.Image, error) {
		return m.ListImages(), nil
	})
	route(s, call("image-cache", http.MethodGet, "/images/cache", "Measure the cached steps of Dockerfiles"), func(ctx context.Context, _ *struct{}) (api.ImageCache, error) {
		return m.Images.Cache(ctx)
	})
	route(s, call("bake", http.MethodPost, "/images/{image}/bake", "Prepare an image, unless it is ready"), func(ctx context.Context, in *struct {
		OfImage
		Rebuild bool `query:"rebuild" doc:"Make or pull it again, though it is ready."`
	}) (api.Image, error) {
		return m.Bake(ctx, in.Image, in.Rebuild)
	})
	route(s, call("pull-image", http.MethodPost, "/images/{image}/pull", "Fetch an image from its registry"), func(ctx context.Context, in *OfImage) (api.Image, error) {
		return m.PullImage(ctx, in.Image)
	})
	route(s, uploading(call("import-image", http.MethodPost, "/images/import", "Keep the image in an OCI, Docker or root-file-system tar"), tarType), func(ctx context.Context, in *struct {
		Upload
		As string `query:"as" doc:"The image's name. By default, the one in the tar."`
	}) (api.Image, error) {
		return m.ImportImage(ctx, in.As, in.body)
	})
	route(s, call("remove-image", http.MethodDelete, "/images/{image}", "Remove an image's name, and free the builds that nothing needs"), func(ctx context.Context, in *OfImage) (api.ImagesFreed, error) {
		return m.RemoveImage(ctx, in.Image)
	})
	route(s, call("prune-images", http.MethodPost, "/images/prune", "Free cached steps, and superseded builds that nothing needs"), func(ctx context.Context, in *struct {
		All bool `query:"all" doc:"Also free unused images that can be pulled or baked again."`
	}) (api.ImagesFreed, error) {
		return m.Images.Prune(ctx, in.All)
	})
}
