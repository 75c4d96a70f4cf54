package manager

import (
	"context"
	"io"

	"lull/api"
	"lull/internal/image"
	"lull/internal/settings"
	"lull/internal/store"
)

// ListImages describes the builds that have or had a name, the newest first.
func (m *Manager) ListImages() []api.Image {
	list := m.Images.List()
	for i, v := range list {
		if build, current := m.Images.Current(v.Name); current && build.Build == v.Build {
			list[i].OutOfDate = m.outOfDate(build)
		}
	}
	return list
}

// Bake prepares an image, and meanwhile learns the registries, so that a first start waits for neither.
func (m *Manager) Bake(ctx context.Context, name string, rebuild bool) (api.Image, error) {
	learned := make(chan struct{})
	defer func() { <-learned }()
	go func() {
		defer close(learned)
		m.registries(ctx, store.Sandbox{})
	}()
	if rebuild {
		return prepareImage(ctx, name, m.Images.Renew)
	}
	return prepareImage(ctx, name, m.Images.Ensure)
}

// PullImage fetches what a registry now has under name.
func (m *Manager) PullImage(ctx context.Context, name string) (api.Image, error) {
	return prepareImage(ctx, name, m.Images.Pull)
}

func prepareImage(ctx context.Context, name string, prepare func(context.Context, string) (store.Image, error)) (api.Image, error) {
	name, err := settings.ImageName(name)
	if err != nil {
		return api.Image{}, err
	}
	build, err := prepare(ctx, name)
	return image.Describe(build), err
}

// ImportImage keeps the image in a tar. An empty name leaves that to the tar.
func (m *Manager) ImportImage(ctx context.Context, name string, tar io.Reader) (_ api.Image, err error) {
	if name != "" {
		if name, err = image.CleanNewName(name); err != nil {
			return api.Image{}, err
		}
	}
	build, err := m.Images.Import(ctx, name, tar)
	return image.Describe(build), err
}

// RemoveImage takes an image's name away. The sandboxes that stand on it keep their builds.
func (m *Manager) RemoveImage(ctx context.Context, name string) (api.ImagesFreed, error) {
	name, err := settings.ImageName(name)
	if err != nil {
		return api.ImagesFreed{}, err
	}
	return m.Images.Remove(ctx, name)
}
