package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/internal/units"
)

func (a *app) listCommand() *cobra.Command {
	var live, all bool
	cmd := a.command("ls", "List sandboxes", func(ctx context.Context, _ []string) error {
		if live && all {
			return usageError("--live and --all exclude each other")
		}
		sandboxes, err := a.look().List(ctx, true)
		if err != nil {
			return err
		}
		total := len(sandboxes)
		sandboxes = slices.DeleteFunc(sandboxes, func(s api.Sandbox) bool { return !all && (s.State.Ended() || live && s.State == api.Stopped) })
		if total == 0 && !a.json {
			return a.answer(nil, "No sandboxes. `lull new` makes one.")
		}
		err = answerTable(a, sandboxes, "NAME\tIMAGE\tSTATE\tRAM\tDISK\tSESSIONS\tNETWORK\tWORKSPACE", func(s api.Sandbox) []string {
			return []string{s.Name, s.Image, describeState(s), formatSize(s.MemoryBytes), formatSize(s.DiskBytes), fmt.Sprint(s.Sessions), string(s.Network), cmp.Or(s.Workspace, "isolated")}
		})
		if hidden := total - len(sandboxes); err == nil && hidden > 0 && !a.json {
			return a.answer(nil, "%s hidden; `lull ls --all` shows all", plural(hidden, "sandbox", "sandboxes"))
		}
		return err
	})
	cmd.Aliases = []string{"list"}
	cmd.Flags().BoolVar(&live, "live", false, "hide stopped ones too")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "show ended and deleted ones too")
	return cmd
}

func describeState(s api.Sandbox) string {
	switch {
	case s.State == api.Stopped && slices.Contains([]string{api.ReasonVMCrashed, api.ReasonOutOfMemory, api.ReasonHostCrashed}, s.Reason):
		return fmt.Sprintf("%s (%s)", s.State, s.Reason)
	case s.Health != "" && s.Health != api.Healthy:
		return fmt.Sprintf("%s (%s)", s.State, s.Health)
	case s.Activity == api.Working || s.Activity == api.Waiting:
		return fmt.Sprintf("%s (%s)", s.State, s.Activity)
	case s.State == api.Failed && s.ExitCode != nil:
		return fmt.Sprintf("%s (exit %d)", s.State, *s.ExitCode)
	}
	return string(s.State)
}

func (a *app) inspectCommand() *cobra.Command {
	return a.command("inspect NAME", "Print all about a sandbox, as JSON", func(ctx context.Context, args []string) error {
		sandbox, err := a.look().Get(ctx, args[0])
		if err != nil {
			return err
		}
		return printJSON(sandbox)
	})
}

func (a *app) historyCommand() *cobra.Command {
	return a.command("history NAME", "List a sandbox's transitions", func(ctx context.Context, args []string) error {
		history, err := a.look().History(ctx, args[0])
		if err != nil {
			return err
		}
		return answerTable(a, history, "TIME\tFROM\tTO\tREASON\tACTOR", func(t api.Transition) []string {
			return []string{formatTime(t.Time), cmp.Or(string(t.From), none), string(t.To), t.Reason, t.Actor}
		})
	})
}

func (a *app) waitCommand() *cobra.Command {
	var (
		names   []string
		timeout string
	)
	cmd := a.command("wait NAME", "Block until a sandbox is in a state", func(ctx context.Context, args []string) error {
		limit, err := units.ParseDuration(timeout)
		if err != nil {
			return usageError("--timeout: %v", err)
		}
		if len(names) == 0 {
			return api.Errorf(api.CodeInvalid, "--state is missing").WithHint("lull wait %s --state completed,failed", args[0])
		}
		states := make([]api.State, len(names))
		for i, name := range names {
			states[i] = api.State(name)
		}
		began := time.Now()
		if limit > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
		s, err := a.host().Wait(ctx, args[0], states...)
		if errors.Is(err, context.DeadlineExceeded) {
			return api.Errorf(api.CodeTimeout, "%s did not become %v within %s", args[0], states, timeout).WithHint("lull history %s", args[0])
		} else if err != nil {
			return err
		}
		return a.answerState(s, began)
	})
	cmd.Flags().StringSliceVar(&names, "state", nil, "the state to wait for, or several with commas")
	cmd.Flags().StringVar(&timeout, "timeout", units.Never, "give up after this long")
	return cmd
}

func (a *app) eventsCommand() *cobra.Command {
	return a.command("events [NAME]", "Follow what the host does", func(ctx context.Context, args []string) error {
		events, err := a.host().Events(ctx, optional(args, 0))
		if err != nil {
			return err
		}
		defer func() { _ = events.Close() }()
		for {
			event, err := events.Next()
			switch {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
			case a.json:
				err = json.NewEncoder(os.Stdout).Encode(event)
			default:
				err = a.answer(nil, "%s", describeEvent(event))
			}
			if err != nil {
				return err
			}
		}
	})
}
