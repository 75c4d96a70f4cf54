package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/internal/lifecycle"
)

func (a *app) pointCommand() *cobra.Command {
	var req api.PointRequest
	take := a.command("take NAME [POINT]", "Keep a sandbox's disk as it is now", func(ctx context.Context, args []string) error {
		if len(args) > 1 {
			if req.Name = args[1]; req.Name == "" {
				return usageError("POINT is empty")
			}
		}
		began := time.Now()
		p, err := watch(ctx, a, args[0], "taking a point of "+args[0], func() (api.Point, error) { return a.host().TakePoint(ctx, args[0], req) })
		if err != nil {
			return err
		}
		return a.answer(p, "%s has the point %s: %s, %s (%s)", args[0], p.Name, describeHolding(p), formatSize(p.Bytes), formatElapsed(time.Since(began)))
	})
	take.Flags().BoolVar(&req.Memory, "memory", false, "keep its running programs too")
	list := a.command("ls NAME", "List a sandbox's restore points", func(ctx context.Context, args []string) error {
		points, err := a.look().Points(ctx, args[0])
		if err != nil {
			return err
		}
		return answerTable(a, points, "POINT\tHOLDS\tSIZE\tIMAGE\tTAKEN", func(p api.Point) []string {
			return []string{p.Name, describeHolding(p), formatSize(p.Bytes), p.Image, formatTime(p.TakenAt)}
		})
	})
	list.Aliases = []string{"list"}
	revert := a.replacingCommand("revert NAME POINT", "Take a sandbox back to a restore point", api.Revert, func(ctx context.Context, args []string, opts api.ReplaceOptions) (api.Sandbox, error) {
		return a.host().Revert(ctx, args[0], args[1], opts)
	})
	remove := a.command("rm NAME POINT", "Free a restore point", func(ctx context.Context, args []string) error {
		p, err := a.host().RemovePoint(ctx, args[0], args[1])
		if err != nil {
			return err
		}
		return a.answer(p, "removed the point %s", p.Name)
	})
	remove.Aliases = []string{"remove"}
	acceptYes(remove)
	return group("point", "Take restore points, and go back to them", take, list, revert, remove)
}

func describeHolding(p api.Point) string {
	if p.Memory {
		return "disk and memory"
	}
	return "disk"
}

func (a *app) resetCommand() *cobra.Command {
	return a.replacingCommand("reset NAME", "Take a sandbox's disk back to its image", api.Reset, func(ctx context.Context, args []string, opts api.ReplaceOptions) (api.Sandbox, error) {
		return a.host().Reset(ctx, args[0], opts)
	})
}

func (a *app) rebuildCommand() *cobra.Command {
	var (
		cmd   *cobra.Command
		image string
	)
	cmd = a.replacingCommand("rebuild NAME", "Reset a sandbox to its image's newest build", api.Rebuild, func(ctx context.Context, args []string, opts api.ReplaceOptions) (api.Sandbox, error) {
		if err := refuseEmpty(cmd.Flags(), "image"); err != nil {
			return api.Sandbox{}, err
		}
		return a.host().Rebuild(ctx, args[0], image, opts)
	})
	cmd.Flags().StringVar(&image, "image", "", "move to this image instead")
	return cmd
}

// replacingCommand returns one that replaces the disk of the sandbox in its first argument, and says how to undo that.
func (a *app) replacingCommand(use, short string, verb api.Verb, do func(context.Context, []string, api.ReplaceOptions) (api.Sandbox, error)) *cobra.Command {
	var (
		cmd  *cobra.Command
		opts api.ReplaceOptions
		yes  *bool
	)
	cmd = a.command(use, short, func(ctx context.Context, args []string) (err error) {
		// A revert that keeps a point loses nothing, not even the programs.
		unasked := *yes || verb == api.Revert && !opts.NoPoint
		args[0], err = a.confirm(ctx, args[0], unasked, cmd.CommandPath()+" --yes", func(s api.Sandbox) (string, string) { return describeReplacement(verb, opts, s) })
		if err != nil {
			return err
		}
		began := time.Now()
		s, err := watch(ctx, a, args[0], fmt.Sprint(verb, " ", args[0]), func() (api.Sandbox, error) { return do(ctx, args, opts) })
		if err != nil {
			return err
		}
		if err := a.answerState(s, began); err != nil || a.json || opts.NoPoint {
			return err
		}
		if points, _ := a.host().Points(ctx, s.ID); len(points) > 0 && points[len(points)-1].Before == string(verb) {
			note("To undo this: lull point revert %s %s", s.Name, points[len(points)-1].Name)
		}
		return nil
	})
	yes = yesFlag(cmd)
	cmd.Flags().BoolVar(&opts.NoPoint, "no-point", false, "free the present disk, and so do not let this be undone")
	return cmd
}

func describeReplacement(verb api.Verb, opts api.ReplaceOptions, s api.Sandbox) (action, loss string) {
	action = map[api.Verb]string{api.Reset: "Reset", api.Rebuild: "Rebuild", api.Revert: "Revert"}[verb]
	if loss = describeDiskLoss("Every change to its disk will be lost", s); !opts.NoPoint {
		loss += " A restore point keeps the files for a while."
	}
	return action, loss
}

func describeDiskLoss(loss string, s api.Sandbox) string {
	if lifecycle.Live(s.State) {
		loss += ", and its programs will end"
	}
	if s.Isolated {
		return loss + ". That includes /workspace."
	}
	return loss + ". " + s.Workspace + " is not touched."
}
