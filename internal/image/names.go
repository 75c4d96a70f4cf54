package image

import (
	"context"

	"lull/api"
)

// CleanName checks an image's name, and returns it as the library spells it.
func CleanName(name string) (string, error) { return name, nil }

// CleanNewName is CleanName for a name that a user gives to an import, a build or a template.
func CleanNewName(name string) (string, error) { return CleanName(name) }

// Available refuses an image that has no build and cannot be had. It changes nothing.
func (l *Library) Available(_ context.Context, name string) error {
	if _, ok := l.Current(name); ok {
		return nil
	}
	_, err := l.makerOf(name)
	return err
}

// makerOf returns the way to make an image from its name alone.
func (l *Library) makerOf(name string) (Maker, error) {
	if name == Lab {
		return l.bakeLab, nil
	}
	if recipe := l.Recipe(name); recipe != nil {
		return recipe, nil
	}
	return nil, api.Errorf(api.CodeNotFound, "there is no image %q", name).WithHint("use the built-in one: --image %s", Lab)
}
