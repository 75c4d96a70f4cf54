package image

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"lull/api"
	"lull/internal/debian"
	"lull/internal/registries"
	"lull/internal/store"
)

const (
	// Lab is the built-in Debian image.
	Lab = "lab"
	// labBase is what Lab is built on where mmdebstrap is missing. It always comes from Docker
	// Hub, whatever the user has named debian, since the registries that it names are trusted.
	labBase     = "lab-base"
	debianImage = "debian:latest"
)

// Source writes an image's root file system to tar, telling progress as it goes.
type Source func(ctx context.Context, tar io.Writer, progress func(string)) error

func (l *Library) bakeLab(ctx context.Context, job *Job) (store.Image, error) {
	job.Progress("checking this machine")
	if err := job.checkMachine(ctx); err != nil {
		return store.Image{}, err
	}
	bake := l.installOnBase
	if debian.CanBootstrap() {
		bake = l.bootstrap
	}
	made, err := bake(ctx, job)
	if err != nil {
		return store.Image{}, err
	}
	return l.learnRegistries(ctx, store.Image{
		Kind: api.ImageBuiltIn, Layers: made.Layers, Bytes: made.Bytes,
		Config: api.ImageConfig{Env: []string{"LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"}},
	})
}

func (l *Library) bootstrap(ctx context.Context, job *Job) (image store.Image, err error) {
	image.Layers = []string{NewID()}
	job.KeepLayer(image.Layers[0])
	r, w := io.Pipe()
	sourceDone := make(chan struct{})
	go func() {
		defer close(sourceDone)
		_ = w.CloseWithError(l.Source(ctx, w, job.Progress))
	}()
	err = l.Layers.AddLayer(ctx, image.Layers[0], r)
	_ = r.Close()
	if <-sourceDone; err == nil {
		image.Bytes, err = l.Layers.LayerBytes(ctx, image.Layers)
	}
	return image, err
}

func (l *Library) installOnBase(ctx context.Context, job *Job) (store.Image, error) {
	base, err := l.Renew(ctx, labBase)
	if err != nil {
		e := api.AsError(err)
		return base, e.WithHint("%s. Or make it with no registry: %s", e.Hint, debian.InstallHint)
	}
	if err := job.Keep(base); err != nil {
		return base, err
	}
	// The hook takes the image's root as its argument, and may fail.
	script := fmt.Sprintf("apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends %s || exit; (%s); apt-get clean; rm -rf /var/lib/apt/lists/*; true",
		strings.ReplaceAll(labPackages, ",", " "), registries.DefaultsHook)
	// BAKE keeps a rebuild from finding last time's packages in the cache.
	return l.RunRecipe(ctx, job, fmt.Sprintf("FROM %s\nARG BAKE\nRUN [\"sh\", \"-c\", %q, \"hook\", \"\"]\n", labBase, script), map[string]string{"BAKE": NewID()})
}

func (l *Library) pullLabBase(ctx context.Context, job *Job) (store.Image, error) {
	image, err := job.pull(ctx, debianImage, api.ImageBuiltIn)
	if err != nil || image.Baked != "" {
		return image, err
	}
	return l.learnRegistries(ctx, image)
}

// learnRegistries opens the registries that an image names to the sandboxes that stand on it.
// It is only for what Lull itself has made.
func (l *Library) learnRegistries(ctx context.Context, image store.Image) (store.Image, error) {
	image.Baked = NewID()
	watcher, finish := l.Watch(image.Baked)
	err := l.Layers.ReadLayers(ctx, image.Layers, registries.ImagePaths, watcher)
	return image, cmp.Or(err, finish(err == nil))
}
