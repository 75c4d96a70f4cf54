package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
)

// consoleAnswer is what console prints as JSON.
type consoleAnswer struct {
	api.Boot
	Log string `json:"log"`
}

func (a *app) consoleCommand() *cobra.Command {
	var (
		list, steps, follow bool
		number              int
	)
	cmd := a.command("console NAME", "Show a boot's log: the kernel's messages and the main command's output", func(ctx context.Context, args []string) error {
		if follow && (list || a.json) {
			return usageError("--follow cannot go with --list or --json")
		}
		c := a.look()
		boots, err := c.Boots(ctx, args[0])
		if err != nil {
			return err
		}
		if list {
			return answerTable(a, boots, "BOOT\tTIME\tKIND\tTOOK\tRESULT", func(b api.Boot) []string {
				return []string{fmt.Sprint(b.Number), formatTime(b.Time), b.Kind, formatMilliseconds(b.Milliseconds), describeResult(b)}
			})
		}
		var boot api.Boot
		if number >= 1 && number <= len(boots) {
			boot = boots[number-1]
		}
		if a.json {
			var log strings.Builder
			if err := c.Console(ctx, args[0], number, false, &log); err != nil {
				return err
			}
			return printJSON(consoleAnswer{boot, log.String()})
		}
		if steps || !boot.OK {
			printSteps(boot)
		}
		return c.Console(ctx, args[0], number, follow, &plainWriter{Writer: os.Stdout})
	})
	flags := cmd.Flags()
	flags.BoolVar(&list, "list", false, "list the kept boots and wakes")
	flags.BoolVar(&steps, "steps", false, "show the timed steps first")
	flags.IntVar(&number, "boot", 1, "which boot; 1 is the latest")
	flags.BoolVarP(&follow, "follow", "f", false, "keep printing until the run ends")
	return cmd
}

func describeResult(b api.Boot) string {
	if b.OK || len(b.Steps) == 0 {
		return "✓"
	}
	return "✕ " + b.Steps[len(b.Steps)-1].Error
}

func printSteps(b api.Boot) {
	for _, step := range b.Steps {
		mark, cause := "✓", ""
		if step.Error != "" {
			mark, cause = "✕", ": "+plain(step.Error)
		}
		fmt.Printf("%s %8s  %s%s\n", mark, formatMilliseconds(step.Milliseconds), step.Name, cause)
	}
}
