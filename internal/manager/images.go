package manager

import (
	"context"
	"slices"

	"lull/api"
	"lull/internal/image"
	"lull/internal/store"
)

// ListImages describes the builds that have a name, the newest first.
func (m *Manager) ListImages() ([]api.Image, error) {
	builds, err := m.Store.Images()
	list := []api.Image{}
	for _, build := range slices.Backward(builds) {
		if build.Name != "" {
			list = append(list, image.Describe(build))
		}
	}
	return list, err
}

// Bake prepares an image, and meanwhile learns the registries, so that a first start waits for neither.
func (m *Manager) Bake(ctx context.Context, name string) (api.Image, error) {
	learned := make(chan struct{})
	defer func() { <-learned }()
	go func() {
		defer close(learned)
		m.registries(ctx, store.Sandbox{})
	}()
	build, err := m.Images.Ensure(ctx, name)
	return image.Describe(build), err
}
