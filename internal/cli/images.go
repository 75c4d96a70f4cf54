package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/internal/units"
)

func (a *app) imageCommand() *cobra.Command {
	return group("image", "Pull, import, build and remove images",
		a.imagePullCommand(), a.imageImportCommand(), a.buildCommand(), a.imageBakeCommand(), a.imageListCommand(), a.imageRemoveCommand(), a.imagePruneCommand())
}

// prepareImage shows the progress of work, and then the image.
func (a *app) prepareImage(ctx context.Context, name, doing string, work func() (api.Image, error)) error {
	image, err := watch(ctx, a, name, doing, work)
	if err != nil {
		return err
	}
	return a.answer(image, "%s is ready (%s, build %s)", image.Name, formatSize(image.Bytes), image.Build)
}

func (a *app) imagePullCommand() *cobra.Command {
	cmd := a.command("pull IMAGE", "Fetch an image from its registry, if it has changed there", func(ctx context.Context, args []string) error {
		return a.prepareImage(ctx, args[0], "pulling "+args[0], func() (api.Image, error) { return a.host().PullImage(ctx, args[0]) })
	})
	cmd.Example = "  lull image pull python:3.12\n  lull image pull registry.example.com/team/app:v1"
	return cmd
}

func (a *app) imageImportCommand() *cobra.Command {
	var name string
	var cmd *cobra.Command
	cmd = a.command("import FILE", "Keep the image in an OCI, Docker or root-file-system tar; - is standard input", func(ctx context.Context, args []string) error {
		if err := refuseEmpty(cmd.Flags(), "as"); err != nil {
			return err
		}
		tar, err := openTar(args[0])
		if err != nil {
			return err
		}
		defer func() { _ = tar.Close() }()
		return a.prepareImage(ctx, cmp.Or(name, args[0]), "reading "+tar.Name(), func() (api.Image, error) { return a.host().ImportImage(ctx, name, tar) })
	})
	cmd.Flags().StringVar(&name, "as", "", "the image's name (default: the one in the tar)")
	cmd.Example = "  lull image import rootfs.tar.gz --as mine\n  docker save app:v1 | lull image import -"
	return cmd
}

func openTar(path string) (*os.File, error) {
	if path == "-" && isTerminal(os.Stdin) {
		return nil, usageError("standard input is a terminal, not a tar")
	} else if path == "-" {
		return os.Stdin, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, api.Errorf(api.CodeInvalid, "%s is a folder, not a tar", path).WithHint("tar -C %s -c . | lull image import - --as NAME", path)
	}
	tar, err := os.Open(path)
	if err != nil {
		return nil, api.Errorf(api.CodeNotFound, "%v", err).WithHint("lull image import --help")
	}
	return tar, nil
}

func (a *app) imageBakeCommand() *cobra.Command {
	var rebuild bool
	cmd := a.command("bake IMAGE", "Prepare an image ahead of its first use", func(ctx context.Context, args []string) error {
		return a.prepareImage(ctx, args[0], "preparing the "+args[0]+" image", func() (api.Image, error) {
			if rebuild {
				return a.host().Rebake(ctx, args[0])
			}
			return a.host().Bake(ctx, args[0])
		})
	})
	cmd.Flags().BoolVar(&rebuild, "rebuild", false, "make or pull it again, though it is ready")
	return cmd
}

func (a *app) imageListCommand() *cobra.Command {
	cmd := a.command("ls", "List the images, and the sandboxes that use them", func(ctx context.Context, _ []string) error {
		c := a.look()
		images, err := c.Images(ctx)
		if err != nil {
			return err
		}
		if err := answerTable(a, images, imageHeader, imageRow); err != nil || a.json {
			return err
		}
		cache, err := c.ImageCache(ctx)
		if cache.Steps > 0 {
			note("The build cache has %s, and takes %s beyond these; `lull image prune` frees it.", plural(cache.Steps, "step", "steps"), units.FormatBytes(cache.Bytes))
		}
		return err
	})
	cmd.Aliases = []string{"list"}
	return cmd
}

const imageHeader = "NAME\tKIND\tBUILD\tSIZE\tAGE\tUSED BY"

func imageRow(i api.Image) []string {
	if i.Removed {
		i.Name += " (removed)"
	} else if i.Superseded {
		i.Name += " (superseded)"
	} else if i.OutOfDate != "" {
		i.Name += " (out of date)"
	}
	return []string{i.Name, strings.ReplaceAll(string(i.Kind), "_", " "), i.Build, formatSize(i.Bytes), formatImageAge(time.Since(i.BuiltAt)), cmp.Or(someOf(i.UsedBy), none)}
}

func formatImageAge(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age < time.Hour:
		return fmt.Sprintf("%dm", max(age, 0)/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%dh", age/time.Hour)
	}
	return fmt.Sprintf("%dd", age/day)
}

// someOf keeps a list of names to one line.
func someOf(names []string) string {
	const shown = 3
	if len(names) > shown+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

func (a *app) imageRemoveCommand() *cobra.Command {
	cmd := a.command("rm IMAGE", "Remove an image; sandboxes that use it keep working", a.removeImage)
	cmd.Aliases = []string{"remove"}
	acceptYes(cmd)
	return cmd
}

func (a *app) removeImage(ctx context.Context, args []string) error {
	freed, err := watch(ctx, a, args[0], "removing "+args[0], func() (api.ImagesFreed, error) { return a.host().RemoveImage(ctx, args[0]) })
	if err != nil {
		return err
	}
	var kept string
	for _, image := range freed.Kept {
		kept += fmt.Sprintf("\nbuild %s stays for %s; after that, `lull image prune` frees it", image.Build, cmp.Or(someOf(image.UsedBy), "work in progress"))
	}
	return a.answer(freed, "removed %s, and freed %s%s", args[0], units.FormatBytes(freed.Bytes), kept)
}

func (a *app) imagePruneCommand() *cobra.Command {
	var all bool
	cmd := a.command("prune", "Free the build cache, and superseded builds that nothing uses", func(ctx context.Context, _ []string) error {
		freed, err := watch(ctx, a, "", "pruning images", func() (api.ImagesFreed, error) { return a.host().PruneImages(ctx, all) })
		if err != nil {
			return err
		}
		var lines strings.Builder
		for _, image := range freed.Removed {
			fmt.Fprintf(&lines, "removed build %s of %s\n", image.Build, image.Name)
		}
		if freed.Steps > 0 {
			fmt.Fprintf(&lines, "removed %s\n", plural(freed.Steps, "cached step", "cached steps"))
		}
		return a.answer(freed, "%sfreed %s", &lines, units.FormatBytes(freed.Bytes))
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "also free unused images that can be pulled or baked again")
	return cmd
}
