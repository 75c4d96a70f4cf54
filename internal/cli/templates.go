package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
)

func (a *app) templateCommand() *cobra.Command {
	create := a.command("create NAME TEMPLATE", "Make an image of a sandbox's root disk", func(ctx context.Context, args []string) error {
		image, err := watch(ctx, a, args[0], "copying "+args[0], func() (api.Image, error) { return a.host().MakeTemplate(ctx, args[0], args[1]) })
		if err != nil {
			return err
		}
		return a.answer(image, "%s is ready (%s). To use it: lull new --image %[1]s", image.Name, formatSize(image.Bytes))
	})
	list := a.command("ls", "List the templates", func(ctx context.Context, _ []string) error {
		images, err := a.look().Images(ctx)
		if err != nil {
			return err
		}
		return answerTable(a, slices.DeleteFunc(images, func(i api.Image) bool { return !isTemplate(i) }), imageHeader, imageRow)
	})
	list.Aliases = []string{"list"}
	remove := a.command("rm TEMPLATE", "Remove a template; sandboxes that use it keep working", func(ctx context.Context, args []string) error {
		images, err := a.look().Images(ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(images, func(i api.Image) bool { return isTemplate(i) && i.Name == strings.TrimSuffix(args[0], ":latest") }) {
			return api.Errorf(api.CodeNotFound, "there is no template %.80q", args[0]).WithHint("lull template ls")
		}
		return a.removeImage(ctx, args)
	})
	remove.Aliases = []string{"remove"}
	acceptYes(remove)
	return group("template", "Make images of sandboxes", create, list, remove)
}

func isTemplate(i api.Image) bool { return i.Kind == api.ImageTemplate && !i.Superseded && !i.Removed }
