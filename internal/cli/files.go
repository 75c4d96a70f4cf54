package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
	"lull/internal/units"
)

// splitPlace reads NAME:PATH. As with scp, a slash before the colon makes it a local path.
func splitPlace(text string) (name, path string) {
	if name, path, found := strings.Cut(text, ":"); found && name != "" && !strings.Contains(name, "/") {
		return name, path
	}
	return "", text
}

func (a *app) copyCommand() *cobra.Command {
	var opts client.FileOptions
	cmd := a.command("cp SOURCE DEST", "Copy files into or out of a sandbox", func(ctx context.Context, args []string) error {
		fromSandbox, from := splitPlace(args[0])
		toSandbox, to := splitPlace(args[1])
		name := cmp.Or(fromSandbox, toSandbox)
		switch {
		case args[0] == "" || args[1] == "":
			return usageError("a path is empty")
		case (fromSandbox == "") == (toSandbox == ""):
			return api.Errorf(api.CodeInvalid, "exactly one side must be NAME:PATH").WithHint("lull cp FILE NAME:/tmp, and write a local name that has a colon as ./a:b")
		case opts.User != "" && fromSandbox != "":
			return usageError("--user is for a copy into a sandbox")
		case fromSandbox != "" && to == "-" && (a.json || isTerminal(os.Stdout)):
			return usageError("a tar on standard output needs a file or a pipe, and no --json")
		}
		// An interrupted copy removes the file that it was part way through.
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		began, c := time.Now(), a.host()
		copied, err := watch(ctx, a, name, "copying "+args[0], func() (api.Copied, error) {
			switch {
			case toSandbox != "" && from == "-":
				stop()
				return c.WriteArchive(context.Background(), name, to, os.Stdin, opts)
			case toSandbox != "":
				return c.CopyIn(ctx, name, from, to, opts)
			case to == "-":
				return api.Copied{}, printArchive(ctx, c, name, from, opts)
			}
			return c.CopyOut(ctx, name, from, to, opts)
		})
		if err != nil && errors.Is(err, context.Cause(ctx)) {
			return exitCode(128 + syscall.SIGINT)
		} else if err != nil {
			return explainCopy(err, copied)
		}
		if copied.Skipped > 0 && !a.json {
			note("lull: left out %s", plural(int(copied.Skipped), "device or named pipe", "devices or named pipes"))
		}
		if !a.json && !isTerminal(os.Stdout) || to == "-" {
			return nil
		}
		return a.answer(copied, "copied %s, %s (%s)", plural(int(copied.Files), "file", "files"), units.FormatBytes(copied.Bytes), formatElapsed(time.Since(began)))
	})
	cmd.Long = cmd.Short + `.

One side is NAME:PATH, where a relative PATH is under /workspace. A folder is copied
with all that it holds. If DEST is a folder, SOURCE goes inside it; SOURCE/. copies only
its contents. A local side of - is a tar on standard input or output.`
	cmd.Flags().BoolVarP(&opts.Follow, "follow-link", "L", false, "if SOURCE is a link, copy what it leads to")
	cmd.Flags().StringVarP(&opts.User, "user", "u", "", "give the copies to USER[:GROUP] (default root)")
	// Every copy is recursive, but the habit is strong.
	cmd.Flags().BoolP("recursive", "r", true, "")
	_ = cmd.Flags().MarkHidden("recursive")
	return cmd
}

func printArchive(ctx context.Context, c *client.Client, name, path string, opts client.FileOptions) error {
	tar, err := c.ReadArchive(ctx, name, path, opts)
	if err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, tar)
	return errors.Join(err, tar.Close())
}

// explainCopy gives a failure on this machine a code and a next step.
func explainCopy(err error, copied api.Copied) error {
	failure := api.AsError(err)
	if failure.Hint != "" {
		return failure
	}
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the outermost names the system call
		failure.Message = fmt.Sprint(e.Path, ": ", e.Err)
	}
	if failure.Code = api.CodeRefused; errors.Is(err, fs.ErrNotExist) {
		failure.Code = api.CodeNotFound
	}
	if failure.Message = "cannot copy: " + failure.Message; copied.Files > 1 {
		failure.Message += "; the files before it were copied"
	}
	return failure.WithHint("lull cp --help")
}

func (a *app) filesCommand() *cobra.Command {
	return a.command("files NAME[:PATH] [PATH]", "List a folder in a sandbox, /workspace by default", func(ctx context.Context, args []string) error {
		name, path, _ := strings.Cut(args[0], ":")
		if path != "" && len(args) > 1 {
			return usageError("give one path, not two")
		}
		path = cmp.Or(path, optional(args, 1))
		c := a.host()
		files, err := watch(ctx, a, name, "waking "+name, func() ([]api.File, error) { return c.ListFiles(ctx, name, path) })
		if api.IsCode(err, api.CodeRefused) {
			if file, statErr := c.StatFile(ctx, name, path, false); statErr == nil && file.Type != api.TypeDir {
				files, err = []api.File{file}, nil
			}
		}
		if err != nil {
			return err
		}
		return answerTable(a, files, "MODE\tOWNER\tSIZE\tMODIFIED\tNAME", func(f api.File) []string {
			size := none
			switch f.Type {
			case api.TypeDir:
				f.Name += "/"
			case api.TypeSymlink:
				f.Name += " -> " + f.Target
			case api.TypeFile:
				size = units.FormatBytes(f.Size)
			}
			return []string{f.Mode, fmt.Sprint(f.UID, ":", f.GID), size, formatTime(f.ModifiedAt), f.Name}
		})
	})
}
