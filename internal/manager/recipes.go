package manager

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"lull/api"
	"lull/internal/agent"
	"lull/internal/image"
	"lull/internal/settings"
	"lull/internal/store"
)

// recipe returns the way to make an agent image, or nil if name is not one.
func (m *Manager) recipe(name string) image.Maker {
	a, baseName, ok := agent.OfImage(name)
	if !ok {
		return nil
	}
	baseName = cmp.Or(baseName, image.Lab)
	return func(ctx context.Context, job *image.Job) (store.Image, error) {
		if err := m.checkBase(a, baseName); err != nil {
			return store.Image{}, err
		}
		base, err := m.Images.Ensure(ctx, baseName)
		if err != nil {
			return store.Image{}, err
		}
		built, err := m.buildRecipe(ctx, job, agent.Dockerfile(), a.Args(image.Lab, baseName, time.Now()))
		if err != nil {
			return store.Image{}, a.Explain(baseName, err)
		}
		built.Kind, built.Config.Shell, built.Agent = api.ImageAgent, base.Config.Shell, a.Record()
		built.Agent.BaseBuild = base.Build
		return built, nil
	}
}

func (m *Manager) checkBase(a agent.Agent, base string) error {
	if held, ok := m.agentOf(store.Sandbox{Image: base}); ok {
		return invalid("%s cannot be installed on %s, which holds the agent %s", a.Name, base, held.Name).WithHint("use --image %s, or another --base", base)
	}
	return nil
}

// outOfDate says why a build of an agent image should be made again, or nothing if it need not.
// An image that the user made from one is theirs to renew.
func (m *Manager) outOfDate(build store.Image) string {
	a, baseName, ok := agent.OfImage(build.Name)
	if !ok || build.Kind != api.ImageAgent || build.Agent == nil {
		return ""
	}
	base, hasBase := m.Images.Current(cmp.Or(baseName, image.Lab))
	switch maxAge := m.Settings.Duration(settings.AgentMaxAge); {
	case build.Agent.Recipe != a.Recipe():
		return "this Lull installs " + a.Name + " differently"
	case hasBase && base.Build != build.Agent.BaseBuild:
		return "its base, " + base.Name + ", has a newer build"
	case maxAge > 0 && time.Since(build.BuiltAt) > maxAge:
		return fmt.Sprintf("it was built on %s, over %s ago", build.BuiltAt.Format(time.DateOnly), m.Settings.Text(settings.AgentMaxAge))
	}
	return ""
}

// settleAge does as a request says with an image that is out of date.
func (m *Manager) settleAge(ctx context.Context, name string, choice api.AgentChoice) error {
	build, _ := m.Images.Current(name)
	switch why := m.outOfDate(build); {
	case why == "":
	case choice.Rebuild:
		_, err := m.Images.Renew(ctx, name)
		return err
	case choice.UseCurrent != nil && !*choice.UseCurrent:
		return api.Errorf(api.CodeOutOfDate, "the %s image is out of date: %s", name, why).WithHint("add --rebuild or --use-current")
	}
	return nil
}
