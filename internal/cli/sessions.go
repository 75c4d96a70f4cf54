package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"lull/api"
)

func optional(args []string, i int) string { return append(args[i:len(args):len(args)], "")[0] }

func (a *app) needTerminal(what, name string) error {
	if a.json {
		return usageError("--json cannot go with %s", what)
	} else if !atTerminal() {
		return api.Errorf(api.CodeInvalid, "%s needs a terminal for its input and output", what).WithHint("lull screen %s, or: lull exec %[1]s -- CMD", name)
	}
	return nil
}

func (a *app) attachCommand() *cobra.Command {
	var req api.AttachRequest
	cmd := a.command("attach NAME [SESSION]", "Join a terminal session. Ctrl-] twice detaches", func(ctx context.Context, args []string) error {
		if err := a.needTerminal("attach", args[0]); err != nil && (a.json || !req.ReadOnly) {
			return err
		}
		req.Session = optional(args, 1)
		return a.attach(ctx, args[0], req)
	})
	cmd.Long = cmd.Short + ".\n\nWith no SESSION it joins the image's own if that runs, or else the newest that runs.\nIf none runs, it starts the image's own."
	cmd.Flags().BoolVarP(&req.ReadOnly, "read-only", "r", false, "only watch: neither type nor resize")
	return cmd
}

func (a *app) shellCommand() *cobra.Command {
	var opts processOptions
	cmd := a.command("shell NAME", "Open a shell in a new terminal session", func(ctx context.Context, args []string) error {
		req, err := opts.request()
		if err == nil {
			err = a.needTerminal("shell", args[0])
		}
		if err != nil {
			return err
		}
		return a.attach(ctx, args[0], api.AttachRequest{Start: &req})
	})
	opts.register(cmd.Flags())
	return cmd
}

func (a *app) sessionsCommand() *cobra.Command {
	var restart, end string
	var cmd *cobra.Command
	cmd = a.command("sessions NAME", "List, restart or end terminal sessions", func(ctx context.Context, args []string) error {
		// The verb may also be a word, before NAME or after it.
		if len(args) == 3 {
			if args[1] == "restart" || args[1] == "end" {
				args[0], args[1] = args[1], args[0]
			}
			if args[0] != "restart" && args[0] != "end" || cmd.Flags().Set(args[0], args[2]) != nil {
				return usageError("%q is neither restart nor end", args[1])
			}
			args = args[1:2]
		}
		switch err := refuseEmpty(cmd.Flags(), "restart", "end"); {
		case err != nil:
			return err
		case restart != "" && end != "":
			return usageError("--restart and --end exclude each other")
		case restart != "":
			p, err := a.host().RestartProcess(ctx, args[0], restart)
			return a.answerProcess(p, err)
		case end != "":
			p, err := a.host().RemoveProcess(ctx, args[0], end)
			return a.answerProcess(p, err)
		}
		sessions, err := a.look().Sessions(ctx, args[0])
		if err != nil {
			return err
		} else if len(sessions) == 0 && !a.json {
			return a.answer(nil, "No sessions. `lull attach %s` starts one.", args[0])
		}
		return answerTable(a, sessions, "SESSION\tSTATE\tSIZE\tVIEWERS\tSTARTED\tCOMMAND", func(p api.Process) []string {
			return []string{p.Name, describeProcess(p), fmt.Sprint(p.Terminal.Cols, "x", p.Terminal.Rows), fmt.Sprint(p.Viewers), formatTime(p.StartedAt), formatCommand(p.Argv)}
		})
	})
	cmd.Use = "sessions NAME [restart|end SESSION]"
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 3 {
			return nil
		}
		return checkArgs(cmd, "sessions NAME", args)
	}
	cmd.Flags().StringVar(&restart, "restart", "", "start this session's program afresh")
	cmd.Flags().StringVar(&end, "end", "", "hang this session up, and forget it")
	return cmd
}

func (a *app) screenCommand() *cobra.Command {
	var scrollback bool
	cmd := a.command("screen NAME [SESSION]", "Print a session's live or saved screen as text", func(ctx context.Context, args []string) error {
		shown, err := a.look().Screen(ctx, args[0], optional(args, 1), scrollback)
		if err != nil {
			return err
		} else if a.json {
			return printJSON(shown)
		}
		if _, err = fmt.Print(plain(shown.Scrollback + shown.Text)); !shown.Live && atTerminal() {
			note("(saved %s)", formatTime(shown.SavedAt))
		}
		return err
	})
	cmd.Flags().BoolVar(&scrollback, "scrollback", false, "print the lines above it first")
	return cmd
}
