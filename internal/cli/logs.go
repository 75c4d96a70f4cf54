package cli

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
	"lull/internal/screen"
)

// copyLogs gives a terminal only text and colours, and anything else the exact bytes.
func copyLogs(ctx context.Context, c *client.Client, name, process string, tail int, follow bool) error {
	var d display
	defer d.restore()
	var out io.Writer = os.Stdout
	if isTerminal(os.Stdout) {
		out = (&screen.Guard{TextOnly: true}).Writer(d.writer(os.Stdout))
	}
	return c.Logs(ctx, name, process, tail, follow, out)
}

// logsAnswer is what logs prints as JSON.
type logsAnswer struct {
	Name string `json:"name"`
	Log  string `json:"log"`
}

func (a *app) logsCommand() *cobra.Command {
	var (
		follow bool
		tail   int
	)
	cmd := a.command("logs NAME [PROCESS]", "Print a named process's output", func(ctx context.Context, args []string) error {
		if follow && a.json {
			return usageError("--follow cannot go with --json")
		}
		c := a.look()
		if follow {
			c = a.host()
		}
		process, err := pickProcess(ctx, c, args)
		if err != nil {
			return err
		} else if !a.json {
			return copyLogs(ctx, c, args[0], process, tail, follow)
		}
		var log strings.Builder
		if err := c.Logs(ctx, args[0], process, tail, false, &log); err != nil {
			return err
		}
		return printJSON(logsAnswer{process, log.String()})
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until it has ended for good")
	cmd.Flags().IntVarP(&tail, "tail", "n", -1, "only this many lines from the end")
	return cmd
}

// pickProcess lets the name be left out where only one process has a log.
func pickProcess(ctx context.Context, c *client.Client, args []string) (string, error) {
	if len(args) > 1 {
		return args[1], nil
	}
	processes, err := c.Processes(ctx, args[0])
	var names []string
	for _, p := range processes {
		if p.Terminal == nil {
			names = append(names, p.Name)
		}
	}
	switch {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", api.Errorf(api.CodeNotFound, "%s has no named processes", args[0]).WithHint("for a main command's output: lull console %s", args[0])
	case len(names) > 1:
		return "", api.Errorf(api.CodeInvalid, "PROCESS is missing: %s has %s", args[0], strings.Join(names, ", ")).WithHint("lull logs %s %s", args[0], names[0])
	}
	return names[0], nil
}
