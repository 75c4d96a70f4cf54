package server

import (
	"context"
	"net/http"

	"lull/api"
	"lull/internal/manager"
)

func (s *server) routeProjects() {
	m := s.manager
	route(s, call("projects", http.MethodGet, "/projects", "List what was last applied from each lull.yaml, the oldest sandbox first"), func(_ context.Context, in *struct {
		Folder string `query:"folder" doc:"Only this folder's."`
	}) ([]api.Project, error) {
		return m.Store.Projects(in.Folder)
	})
	route(s, call("set-project", http.MethodPut, "/sandboxes/{name}/project", "Record what was applied from a lull.yaml"), func(_ context.Context, in *struct {
		Named
		Body api.Project
	}) (api.Project, error) {
		return m.SetProject(in.Name, in.Body)
	})
	route(s, call("change-env", http.MethodPatch, "/sandboxes/{name}/env", "Change the variables of the commands that start from now on"), func(ctx context.Context, in *struct {
		Named
		Body api.EnvChange
	}) (api.Sandbox, error) {
		return m.ChangeEnv(ctx, in.Name, in.Body)
	})
	route(s, call("dockerfile-images", http.MethodPost, "/builds/images", "List the images that a Dockerfile names, and fetch none"), func(_ context.Context, in *struct {
		Body api.DockerfileText
	}) ([]string, error) {
		return manager.DockerfileImages(in.Body.Dockerfile)
	})
	route(s, call("onboarding", http.MethodGet, "/onboarding", "Say how far first-run set-up has come"), func(context.Context, *struct{}) (api.Onboarding, error) {
		return m.Onboarding()
	})
}
