package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
	"lull/internal/units"
)

func (a *app) verbCommands() []*cobra.Command {
	return []*cobra.Command{
		a.verbCommand(api.Start, "Boot a sandbox, or wake or resume it", "cold-boot"),
		a.verbCommand(api.Pause, "Freeze a sandbox's programs, keeping its memory", "suspend"),
		a.verbCommand(api.Resume, "Let a paused sandbox run"),
		a.verbCommand(api.Sleep, "Freeze a sandbox and save it to disk, keeping its memory"),
		a.verbCommand(api.Hibernate, "Save a sandbox to disk, and give its memory back"),
		a.wakeCommand(),
		a.downCommand(),
		a.shutdownCommand(),
		a.verbCommand(api.Stop, "Shut a sandbox down without asking"),
		a.verbCommand(api.Repair, "Reconnect to a sandbox, keeping its programs; or make a deleted one again"),
		a.verbCommand(api.Restart, "Shut a sandbox down and boot it again"),
		a.resetCommand(),
		a.rebuildCommand(),
		a.removeCommand(),
		a.pruneCommand(),
	}
}

func (a *app) verbCommand(verb api.Verb, short string, aliases ...string) *cobra.Command {
	cmd := a.command(string(verb)+" NAME", short, func(ctx context.Context, args []string) error { return a.do(ctx, args[0], verb, (*client.Client).Do) })
	cmd.Aliases = aliases
	acceptYes(cmd)
	return cmd
}

func (a *app) wakeCommand() *cobra.Command {
	var cmd *cobra.Command
	var when string
	cmd = a.command("wake NAME", "Bring back a sandbox that is asleep or hibernated, now or at a set time", func(ctx context.Context, args []string) error {
		if !cmd.Flags().Changed("at") {
			return a.do(ctx, args[0], api.Wake, (*client.Client).Do)
		}
		at, err := units.ParseTime(when, time.Now())
		if err != nil {
			return api.Errorf(api.CodeInvalid, "--at: %v", err).WithHint("lull wake %s --at 08:30", args[0])
		}
		s, err := a.host().WakeAt(ctx, args[0], at)
		if err != nil {
			return err
		} else if at.IsZero() {
			return a.answer(s, "%s has no time to wake", s.Name)
		}
		return a.answer(s, "%s will wake at %s", s.Name, formatTime(at))
	})
	cmd.Flags().StringVar(&when, "at", "", `wake or start it then: 08:30, "2030-01-31 08:30", 90m from now, or never`)
	acceptYes(cmd)
	return cmd
}

// doer is Client.Do or Client.DoGently.
type doer func(*client.Client, context.Context, string, api.Verb) (api.Sandbox, error)

func (a *app) do(ctx context.Context, name string, verb api.Verb, do doer) error {
	began := time.Now()
	sandbox, err := watch(ctx, a, name, fmt.Sprint(verb, " ", name), func() (api.Sandbox, error) { return do(a.host(), ctx, name, verb) })
	if err != nil {
		return err
	}
	return a.answerState(sandbox, began)
}

func (a *app) answerState(s api.Sandbox, began time.Time) error {
	return a.answer(s, "%s is %s (%s)", s.Name, s.State, formatElapsed(time.Since(began)))
}

func yesFlag(cmd *cobra.Command) *bool { return cmd.Flags().BoolP("yes", "y", false, "do not ask") }

// acceptYes is for a command that never asks, since a script may say --yes to any.
func acceptYes(cmd *cobra.Command) {
	yesFlag(cmd)
	_ = cmd.Flags().MarkHidden("yes")
}

func (a *app) shutdownCommand() *cobra.Command {
	var yes *bool
	cmd := a.command("shutdown NAME", "End a sandbox's programs, keeping its files", func(ctx context.Context, args []string) error {
		return a.confirmAndStop(ctx, args[0], *yes, "lull shutdown --yes", (*client.Client).Do)
	})
	yes = yesFlag(cmd)
	return cmd
}

func (a *app) confirmAndStop(ctx context.Context, name string, yes bool, withYes string, do doer) error {
	name, err := a.confirm(ctx, name, yes, withYes, func(api.Sandbox) (action, loss string) {
		return "Shut down", "Its programs will end; its files are kept."
	})
	if err != nil {
		return err
	}
	return a.do(ctx, name, api.Stop, do)
}

// confirm checks that the sandbox exists and asks about what would be lost. It
// returns what to call the sandbox, so that the answer is about that very one.
func (a *app) confirm(ctx context.Context, name string, yes bool, withYes string, describe func(api.Sandbox) (action, loss string)) (string, error) {
	if yes {
		return name, nil
	}
	s, err := a.look().Get(ctx, name)
	if err != nil || s.State == api.Deleted {
		return name, err
	}
	action, loss := describe(s)
	if !isTerminal(os.Stdin) {
		return "", api.Errorf(api.CodeCanceled, "will not %s %s without asking, and there is no terminal to ask on. %s", strings.ToLower(action), s.Name, loss).WithHint("%s %s", withYes, s.Name)
	}
	if !agrees(fmt.Sprintf("%s %s? %s", action, s.Name, loss), false) {
		return "", declined("")
	}
	return s.ID, nil
}

func (a *app) downCommand() *cobra.Command {
	var (
		sleep, shutdown bool
		yes             *bool
	)
	cmd := a.command("down NAME", "Put a sandbox away: hibernate it, unless told otherwise", func(ctx context.Context, args []string) error {
		verb := api.Hibernate
		switch {
		case sleep && shutdown:
			return usageError("--sleep and --shutdown exclude each other")
		case shutdown:
			return a.confirmAndStop(ctx, args[0], *yes, "lull down --shutdown --yes", (*client.Client).DoGently)
		case sleep:
			verb = api.Sleep
		}
		err := a.do(ctx, args[0], verb, (*client.Client).DoGently)
		if api.IsCode(err, api.CodeWrongState) {
			if s, getErr := a.host().Get(ctx, args[0]); getErr == nil && s.State != api.Deleted {
				return a.answer(s, "%s is already put away: it is %s", s.Name, s.State)
			}
		}
		return err
	})
	cmd.Flags().BoolVar(&sleep, "sleep", false, "keep its memory, for a quicker wake")
	cmd.Flags().BoolVar(&shutdown, "shutdown", false, "end its programs")
	yes = yesFlag(cmd)
	return cmd
}

func (a *app) removeCommand() *cobra.Command {
	var force, yes *bool
	cmd := a.command("rm NAME", "Stop a sandbox and free its disk, keeping its history", func(ctx context.Context, args []string) error {
		name, err := a.confirm(ctx, args[0], *yes || *force, "lull rm --yes", func(s api.Sandbox) (action, loss string) {
			return "Remove", describeDiskLoss("Every file on its disk will be lost, with its restore points", s)
		})
		if err != nil {
			return err
		}
		began, c := time.Now(), a.host()
		s, err := watch(ctx, a, name, "removing "+args[0], func() (api.Sandbox, error) {
			if !*force {
				if _, err := c.Do(ctx, name, api.Stop); err != nil && !api.IsCode(err, api.CodeWrongState) {
					return api.Sandbox{}, err
				}
			}
			return c.Remove(ctx, name, *force)
		})
		if err != nil {
			return err
		}
		return a.answerState(s, began)
	})
	cmd.Aliases = []string{"remove"}
	force, yes = cmd.Flags().BoolP("force", "f", false, "neither ask nor wait for its programs"), yesFlag(cmd)
	return cmd
}

func (a *app) pruneCommand() *cobra.Command {
	var olderThan string
	cmd := a.command("prune", "Drop the records and history of deleted sandboxes", func(ctx context.Context, _ []string) error {
		age, err := units.ParseDuration(olderThan)
		if err != nil || strings.EqualFold(olderThan, units.Never) {
			return usageError("--older-than takes a duration, such as 7d")
		}
		result, err := a.host().Prune(ctx, age)
		if err != nil {
			return err
		}
		return a.answer(result, "dropped %s", plural(len(result.Pruned), "record", "records"))
	})
	cmd.Flags().StringVar(&olderThan, "older-than", "0", "only those deleted at least this long ago, such as 7d")
	acceptYes(cmd)
	return cmd
}
