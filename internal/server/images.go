package server

import (
	"context"
	"net/http"

	"lull/api"
)

func (s *server) routeImages() {
	m := s.manager
	route(s, call("images", http.MethodGet, "/images", "List the prepared images"), func(context.Context, *struct{}) ([]api.Image, error) {
		return m.ListImages()
	})
	route(s, call("bake", http.MethodPost, "/images/{image}/bake", "Prepare an image, unless it is ready"), func(ctx context.Context, in *struct {
		Image string `path:"image"`
	}) (api.Image, error) {
		return m.Bake(ctx, in.Image)
	})
}
