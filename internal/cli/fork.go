package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
)

func (a *app) forkCommand() *cobra.Command {
	var (
		cmd   *cobra.Command
		req   api.ForkRequest
		count int
	)
	cmd = a.command("fork SRC NEW", "Copy a sandbox, with its running programs", func(ctx context.Context, args []string) (err error) {
		if req.Name = args[1]; cmd.Flags().Changed("count") {
			req.Count = &count
		}
		if err = refuseEmpty(cmd.Flags(), "workspace", "from-point"); err == nil && req.Workspace != "" {
			req.Workspace, err = absolute(req.Workspace)
		}
		if err != nil {
			return err
		}
		began := time.Now()
		forks, err := watch(ctx, a, "", "forking "+args[0], func() ([]api.Sandbox, error) { return a.host().Fork(ctx, args[0], req) })
		if err != nil {
			return err
		}
		var lines []string
		for _, s := range forks {
			lines = append(lines, fmt.Sprintf("%s is %s · %s", s.Name, s.State, cmp.Or(s.Workspace, "isolated")))
		}
		return a.answer(forks, "%s (%s)", strings.Join(lines, "\n"), formatElapsed(time.Since(began)))
	})
	flags := cmd.Flags()
	flags.IntVar(&count, "count", 1, "make this many, named NEW-1, NEW-2 and so on")
	flags.BoolVar(&req.DiskOnly, "disk-only", false, "copy only its files, and boot afresh")
	flags.StringVar(&req.FromPoint, "from-point", "", "copy this restore point of it")
	flags.StringVar(&req.Workspace, "workspace", "", "share this host folder")
	flags.BoolVar(&req.Worktree, "worktree", false, "give each its own checkout and branch of the shared project")
	flags.BoolVar(&req.Isolated, "isolated", false, "share no folder")
	return cmd
}

func (a *app) diffCommand() *cobra.Command {
	var stat bool
	cmd := a.command("diff [NAME...]", "Show what forks have changed in their checkouts", func(ctx context.Context, args []string) error {
		c := a.look()
		forks, err := forksAmong(ctx, c, args)
		if err != nil {
			return err
		}
		diffs := []api.Diff{}
		for _, fork := range forks {
			diff, err := c.Diff(ctx, fork, !stat)
			if err != nil {
				return err
			}
			diffs = append(diffs, diff)
		}
		if a.json {
			return printJSON(diffs)
		} else if len(diffs) == 0 {
			note("No fork has a checkout of its own. To make one: lull fork SRC NEW --worktree")
		}
		for _, diff := range diffs {
			printDiff(diff, stat)
		}
		return nil
	})
	cmd.Long = cmd.Short + ".\n\nA NAME that is not such a fork stands for its own forks. With no NAME, it shows them all."
	cmd.Flags().BoolVar(&stat, "stat", false, "list the files, and leave out the patch")
	return cmd
}

// forksAmong returns the ids of the forks that names stand for.
func forksAmong(ctx context.Context, c *client.Client, names []string) (ids []string, err error) {
	all, err := c.List(ctx, false)
	all = slices.DeleteFunc(all, func(s api.Sandbox) bool { return s.Branch == "" })
	for _, s := range all {
		if len(names) == 0 {
			ids = append(ids, s.ID)
		}
	}
	for _, name := range names {
		named, err := c.Get(ctx, name)
		if err != nil {
			return nil, err
		}
		before := len(ids)
		for _, s := range all {
			if named.Branch == "" && s.ForkOf == named.ID {
				ids = append(ids, s.ID)
			}
		}
		if len(ids) == before {
			ids = append(ids, named.ID)
		}
	}
	return ids, err
}

func printDiff(diff api.Diff, stat bool) {
	var added, removed int
	var files strings.Builder
	for _, f := range diff.Files {
		added, removed = added+f.Added, removed+f.Removed
		counts := fmt.Sprintf("+%d -%d", f.Added, f.Removed)
		if f.Binary {
			counts = "binary"
		}
		fmt.Fprintf(&files, "  %-14s %s\n", counts, strings.ReplaceAll(f.Path, "\n", " "))
	}
	// Git takes what comes before a patch for a comment.
	fmt.Println(plain(fmt.Sprintf("%s: %s, +%d -%d · branch %s in %s", diff.Sandbox, plural(len(diff.Files), "file", "files"), added, removed, diff.Branch, diff.Workspace)))
	switch {
	case stat:
		fmt.Print(plain(files.String()))
	case isTerminal(os.Stdout):
		fmt.Print(plain(diff.Patch))
	default:
		fmt.Print(diff.Patch)
	}
	if diff.Truncated {
		note("The patch of %s is cut short. Use git in %s.", diff.Sandbox, diff.Workspace)
	}
}
