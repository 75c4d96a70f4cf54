package cli

import (
	"context"

	"github.com/spf13/cobra"

	"lull/api"
)

func (a *app) imageCommand() *cobra.Command {
	bake := a.command("bake IMAGE", "Prepare an image ahead of its first use", func(ctx context.Context, args []string) error {
		image, err := watch(ctx, a, args[0], "preparing the "+args[0]+" image", func() (api.Image, error) { return a.host().Bake(ctx, args[0]) })
		if err != nil {
			return err
		}
		return a.answer(image, "%s is ready (%s)", image.Name, formatSize(image.Bytes))
	})
	list := a.command("ls", "List the prepared images", func(ctx context.Context, _ []string) error {
		images, err := a.look().Images(ctx)
		if err != nil {
			return err
		}
		return answerTable(a, images, "NAME\tBUILD\tSIZE\tBUILT", func(i api.Image) []string {
			return []string{i.Name, i.Build, formatSize(i.Bytes), formatTime(i.BuiltAt)}
		})
	})
	list.Aliases = []string{"list"}
	return group("image", "Prepare and list images", bake, list)
}
