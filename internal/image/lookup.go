package image

import (
	"context"
	"slices"
	"strings"
	"time"

	"lull/api"
	"lull/internal/spelling"
	"lull/internal/store"
)

// lookUpDeadline is how long a registry has to say that it has an image.
const lookUpDeadline = 20 * time.Second

// isOwn reports whether an image is the user's own work, which its name alone cannot bring back.
func isOwn(image store.Image) bool {
	return image.Kind == api.ImageImported || image.Kind == api.ImageBuilt || image.Kind == api.ImageTemplate
}

// Available refuses an image that has no build and cannot be had. It changes nothing.
func (l *Library) Available(ctx context.Context, name string) error {
	if _, ok := l.Current(name); ok {
		return nil
	}
	if _, err := l.makerOf(name); err != nil || isBuiltIn(name) {
		return err
	}
	if _, base, hasAgent := strings.Cut(name, "+"); hasAgent {
		return l.Available(ctx, base)
	} else if l.Recipe(name) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lookUpDeadline, api.Errorf(api.CodeTimeout, "it gave no answer in %v", lookUpDeadline))
	defer cancel()
	_, err := l.lookUp(ctx, name)
	return err
}

// makerOf returns the way to make an image from its name alone.
func (l *Library) makerOf(name string) (Maker, error) {
	switch name {
	case Lab:
		return l.bakeLab, nil
	case labBase:
		return l.pullLabBase, nil
	}
	if recipe := l.Recipe(name); recipe != nil {
		return recipe, nil
	}
	if agent, _, hasAgent := strings.Cut(name, "+"); hasAgent || isBuiltIn(name) {
		return nil, api.Errorf(api.CodeNotFound, "there is no agent %q", agent).WithHint("use one of: %s", strings.Join(offered[1:], ", "))
	}
	if err := l.refuseOwn(name); err != nil {
		return nil, err
	}
	return func(ctx context.Context, job *Job) (store.Image, error) {
		image, err := l.pull(ctx, job)
		if err == nil {
			// The user may have given the name to an image of their own meanwhile.
			err = l.refuseOwn(name)
		}
		return image, err
	}, nil
}

// refuseOwn keeps a name that the user gave from being taken for a stranger's image in a registry.
func (l *Library) refuseOwn(name string) error {
	last, _ := l.Find(func(image store.Image) bool { return image.Name == name })
	switch {
	case !isOwn(last):
		return nil
	case last.Removed:
		return api.Errorf(api.CodeNotFound, "there is no image %q: it was your own, and was removed", name).
			WithHint("make it again, or take a registry's image of that name: lull image pull %s", name)
	}
	again := map[api.ImageKind]string{api.ImageImported: "lull image import", api.ImageBuilt: "lull image build", api.ImageTemplate: "lull template create"}
	return api.Errorf(api.CodeRefused, "%s is your own image, and has no source to renew from", name).WithHint("make it again: %s --help", again[last.Kind])
}

// nearest returns the known image that name is probably a slip for, if there is one.
func (l *Library) nearest(name string) (nearest string) {
	known := slices.Clone(offered)
	for _, image := range l.List() {
		if !image.Removed {
			known = append(known, image.Name)
		}
	}
	best := 1 + min(len(name)/3, 2)
	for _, other := range known {
		distance := spelling.Distance(name, other)
		if strings.HasPrefix(other, name+"-") || strings.HasPrefix(other, name+":") {
			distance = 0
		}
		if other != name && distance < best {
			nearest, best = other, distance
		}
	}
	return nearest
}
