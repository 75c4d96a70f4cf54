package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
)

func (a *app) doctorCommand() *cobra.Command {
	var verify bool
	cmd := a.command("doctor [NAME]", "Check this machine, and name the fix for what is wrong", func(ctx context.Context, args []string) error {
		if len(args) > 0 && !verify {
			return api.Errorf(api.CodeInvalid, "a sandbox's name goes with --verify").WithHint("lull doctor --verify %s", args[0])
		}
		c := a.look()
		var checks []api.Check
		var err error
		if len(args) == 0 {
			checks, err = c.Doctor(ctx)
		}
		if err == nil && verify {
			var more []api.Check
			more, err = a.verifyMemories(ctx, c, optional(args, 0))
			checks = append(checks, more...)
		}
		if err != nil {
			return err
		}
		marks := map[api.CheckStatus]string{api.CheckOK: "✓", api.CheckWarning: "!", api.CheckFailed: "✕"}
		width := 10
		for _, check := range checks {
			width = max(width, len(check.Name))
		}
		var lines []string
		for _, check := range checks {
			if lines = append(lines, fmt.Sprintf("%s %-*s  %s", marks[check.Status], width, check.Name, check.Detail)); check.Fix != "" {
				lines = append(lines, fmt.Sprintf("  %*s  fix: %s", width, "", check.Fix))
			}
		}
		err = a.answer(checks, "%s", strings.Join(lines, "\n"))
		if err == nil && slices.ContainsFunc(checks, hasFailed) {
			return exitCode(exitFailed)
		}
		return err
	})
	cmd.Flags().BoolVar(&verify, "verify", false, "check every page of saved memory: of all sandboxes and points, or of NAME's")
	return cmd
}

func (a *app) verifyMemories(ctx context.Context, c *client.Client, name string) (checks []api.Check, err error) {
	all, err := c.SavedMemories(ctx, name)
	if err != nil {
		return nil, err
	}
	for i, saved := range all {
		done := a.showDoing(ctx, fmt.Sprintf("reading the saved memory of %s (%d of %d)", saved, i+1, len(all)))
		check, err := c.VerifyMemory(ctx, saved)
		if api.IsCode(err, api.CodeHostGone) {
			// A look does not keep the host up, and needs none.
			check, err = c.VerifyMemory(ctx, saved)
		}
		// One that is not found has woken or gone since it was listed.
		if done(); err == nil {
			checks = append(checks, check)
		} else if !api.IsCode(err, api.CodeNotFound) {
			return nil, err
		}
	}
	if len(checks) == 0 {
		checks = append(checks, api.Check{Name: "memory", Status: api.CheckOK, Detail: "there is no saved memory to verify"})
	}
	return checks, nil
}

// showDoing is watch for work of which the host has no events.
func (a *app) showDoing(ctx context.Context, doing string) (done func()) {
	if a.verbose {
		note("%s", doing)
	}
	if a.verbose || a.json || !isTerminal(os.Stderr) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		spin(ctx, doing, "", nil)
	}()
	return func() {
		cancel()
		<-shown
	}
}
