package server

import (
	"context"
	"net/http"

	"lull/api"
)

// Pointed is the part of a request that picks a restore point.
type Pointed struct {
	Named
	Point string `path:"point"`
}

// routeCopies has the calls that copy or replace a sandbox's disk.
func (s *server) routeCopies() {
	m := s.manager
	route(s, call("reset", http.MethodPost, "/sandboxes/{name}/reset", "Take a sandbox's root disk back to its image, and leave it stopped"), func(ctx context.Context, in *struct {
		Named
		api.ReplaceOptions
	}) (api.Sandbox, error) {
		return m.Reset(ctx, in.Name, in.ReplaceOptions, actorOf(ctx))
	})
	route(s, call("rebuild", http.MethodPost, "/sandboxes/{name}/rebuild", "Reset a sandbox to its image's newest build"), func(ctx context.Context, in *struct {
		Named
		api.ReplaceOptions
		Image string `query:"image" doc:"Another image to move to."`
	}) (api.Sandbox, error) {
		return m.Rebuild(ctx, in.Name, in.Image, in.ReplaceOptions, actorOf(ctx))
	})
	route(s, call("points", http.MethodGet, "/sandboxes/{name}/points", "List a sandbox's restore points, the oldest first"), func(_ context.Context, in *Named) ([]api.Point, error) {
		return m.Points(in.Name)
	})
	route(s, call("take-point", http.MethodPost, "/sandboxes/{name}/points", "Take a restore point"), func(ctx context.Context, in *struct {
		Named
		Body *api.PointRequest
	}) (api.Point, error) {
		if in.Body == nil {
			in.Body = new(api.PointRequest)
		}
		return m.TakePoint(ctx, in.Name, *in.Body, actorOf(ctx))
	})
	route(s, call("revert", http.MethodPost, "/sandboxes/{name}/points/{point}/revert", "Take a sandbox back to a restore point"), func(ctx context.Context, in *struct {
		Pointed
		api.ReplaceOptions
	}) (api.Sandbox, error) {
		return m.Revert(ctx, in.Name, in.Point, in.ReplaceOptions, actorOf(ctx))
	})
	route(s, call("remove-point", http.MethodDelete, "/sandboxes/{name}/points/{point}", "Free a restore point"), func(ctx context.Context, in *Pointed) (api.Point, error) {
		return m.RemovePoint(ctx, in.Name, in.Point, actorOf(ctx))
	})
	route(s, call("fork", http.MethodPost, "/sandboxes/{name}/fork", "Make copies of a sandbox, with its programs"), func(ctx context.Context, in *struct {
		Named
		Body api.ForkRequest
	}) ([]api.Sandbox, error) {
		return m.Fork(ctx, in.Name, in.Body, actorOf(ctx))
	})
	route(s, call("diff", http.MethodGet, "/sandboxes/{name}/diff", "Say what a fork has changed in its checkout"), func(ctx context.Context, in *struct {
		Named
		Patch bool `query:"patch" doc:"Include the patch."`
	}) (api.Diff, error) {
		return m.Diff(ctx, in.Name, in.Patch)
	})
	route(s, call("template", http.MethodPost, "/sandboxes/{name}/template", "Make an image of a sandbox's root disk"), func(ctx context.Context, in *struct {
		Named
		Body api.TemplateRequest
	}) (api.Image, error) {
		return m.MakeTemplate(ctx, in.Name, in.Body, actorOf(ctx))
	})
}
