package image

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"lull/api"
	"lull/internal/store"
)

// isMarker reports whether a record has no files, and only tells that its name was the user's own.
func isMarker(image store.Image) bool { return image.Removed && len(image.Layers) == 0 }

// Remove takes an image's name away, and frees those of its builds that nothing needs.
func (l *Library) Remove(ctx context.Context, name string) (api.ImagesFreed, error) {
	if err := l.unname(name); err != nil {
		return api.ImagesFreed{}, err
	}
	freed, err := l.collect(ctx, func(store.Image, bool) bool { return false })
	for _, image := range l.List() {
		if image.Name == name && image.Removed {
			freed.Kept = append(freed.Kept, image)
		}
	}
	return freed, err
}

func (l *Library) unname(name string) error {
	l.mu.Lock()
	last, found := l.find(func(image store.Image) bool { return image.Name == name && !isMarker(image) })
	if !found {
		l.mu.Unlock()
		e := api.Errorf(api.CodeNotFound, "there is no image %q here", name).WithHint("lull image ls")
		if near := l.nearest(name); near != "" {
			e = e.WithHint("did you mean %s? If not: lull image ls", near)
		}
		return e
	}
	defer l.mu.Unlock()
	builds := slices.Clone(l.builds)
	var changed []store.Image
	for i := range builds {
		if builds[i].Name == name && !builds[i].Removed {
			builds[i].Removed = true
			changed = append(changed, builds[i])
		}
	}
	if isOwn(last) && !last.Removed {
		marker := store.Image{Name: name, Build: NewID(), Kind: last.Kind, BuiltAt: time.Now().UTC(), Removed: true}
		builds, changed = append(builds, marker), append(changed, marker)
	}
	return l.commit(builds, changed, nil)
}

// commit is called with l.mu held.
func (l *Library) commit(builds, changed, dropped []store.Image) error {
	if len(changed)+len(dropped) == 0 {
		return nil
	}
	if err := l.Store.ChangeImages(changed, dropped); err != nil {
		return err
	}
	l.builds = builds
	return nil
}

// Prune frees the cache of steps, and each build that has lost its name, unless something
// needs it. With all, it also frees those that their names can bring back.
func (l *Library) Prune(ctx context.Context, all bool) (api.ImagesFreed, error) {
	return l.collect(ctx, func(image store.Image, current bool) bool { return !current || all && !isOwn(image) })
}

// Tidy frees removed images that are needed no longer, and layers that no build refers to.
// Only a host may call it.
func (l *Library) Tidy() {
	if _, err := l.collect(context.Background(), func(store.Image, bool) bool { return false }); err != nil {
		slog.Warn("free unused layers", "error", err)
	}
}

// collect drops the builds that are removed or unwanted, and that nothing needs. Then it frees their layers.
func (l *Library) collect(ctx context.Context, unwanted func(image store.Image, current bool) bool) (freed api.ImagesFreed, err error) {
	l.collecting.Lock()
	defer l.collecting.Unlock()
	// A build may pass from a pin to a sandbox's record while Needed is looking at another.
	l.mu.Lock()
	l.pinned = map[string]bool{}
	for name := range l.pins {
		l.pinned[name] = true
	}
	l.mu.Unlock()
	needed := l.Needed()

	l.mu.Lock()
	keep := l.pinned
	for build := range needed {
		keep[build] = true
	}
	kept, changed, dropped := sortOut(l.builds, keep, unwanted)
	err, l.pinned = l.commit(kept, changed, dropped), nil
	l.mu.Unlock()
	if err != nil {
		return freed, err
	}
	freed.Removed = []api.Image{}
	for _, image := range dropped {
		if image.Kind == api.ImageStep {
			freed.Steps++
		} else if image.Name != "" && !isMarker(image) {
			freed.Removed = append(freed.Removed, Describe(image))
		}
	}
	maps.Copy(keep, layersOf(kept))
	freed.Bytes, err = l.Layers.SweepLayers(context.WithoutCancel(ctx), keep)
	return freed, err
}

// sortOut returns what is kept, in its order, which of that has changed, and what is dropped.
func sortOut(builds []store.Image, keep map[string]bool, unwanted func(store.Image, bool) bool) (kept, changed, dropped []store.Image) {
	newer, lost := map[string]bool{"": true}, map[string]bool{}
	for _, image := range slices.Backward(builds) {
		newest := !newer[image.Name]
		newer[image.Name] = true
		switch {
		case keep[image.Build] && lost[image.Name] && !image.Removed:
			// The name must not fall back to an older build.
			image.Removed = true
			kept, changed = append(kept, image), append(changed, image)
		case keep[image.Build], newest && isMarker(image), !image.Removed && !unwanted(image, newest):
			kept = append(kept, image)
		default:
			dropped, lost[image.Name] = append(dropped, image), lost[image.Name] || newest
		}
	}
	slices.Reverse(kept)
	return kept, changed, dropped
}

func layersOf(builds []store.Image) map[string]bool {
	layers := map[string]bool{}
	for _, image := range builds {
		for _, layer := range image.Layers {
			layers[layer] = true
		}
	}
	return layers
}

// Cache describes the cached steps of Dockerfiles. Its bytes are those that nothing else holds.
func (l *Library) Cache(ctx context.Context) (cache api.ImageCache, err error) {
	var steps, others []store.Image
	l.mu.Lock()
	for _, image := range l.builds {
		if image.Kind == api.ImageStep {
			steps = append(steps, image)
		} else {
			others = append(others, image)
		}
	}
	l.mu.Unlock()
	only, shared := layersOf(steps), layersOf(others)
	maps.DeleteFunc(only, func(layer string, _ bool) bool { return shared[layer] })
	cache.Steps = len(steps)
	cache.Bytes, err = l.Layers.LayerBytes(ctx, slices.Collect(maps.Keys(only)))
	return cache, err
}
