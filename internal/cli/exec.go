package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"lull/api"
	"lull/client"
	"lull/internal/units"
)

// execOptions is exec's command line.
type execOptions struct {
	api.ExecRequest
	stdin, terminal bool
	env             []string
	timeout         string
}

func (a *app) execCommand() *cobra.Command {
	var (
		cmd  *cobra.Command
		opts execOptions
	)
	cmd = a.command("exec NAME [--] CMD...", "Run a command in a sandbox, waking or starting it", func(ctx context.Context, args []string) error {
		// Options may follow NAME too, up to the command's first word.
		if err := cmd.Flags().Parse(args[1:]); err != nil {
			return usageError("%v", err)
		}
		if help, _ := cmd.Flags().GetBool("help"); help {
			return cmd.Help()
		}
		opts.Argv = cmd.Flags().Args()
		exit, err := a.exec(ctx, args[0], opts)
		if err != nil {
			return err
		}
		return exitCode(exit.ExitCode)
	})
	cmd.Long = cmd.Short + ".\n\nThe exit code is the program's own, 128+N for signal N, 124 if it timed out,\n125 if Lull failed, 126 if it could not run, and 127 if it was not found."
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVarP(&opts.stdin, "interactive", "i", false, "pass standard input to it")
	flags.BoolVarP(&opts.terminal, "tty", "t", false, "give it a terminal")
	flags.StringVarP(&opts.User, "user", "u", "", "run as USER[:GROUP] (default root)")
	flags.StringVarP(&opts.Workdir, "workdir", "w", "", "run in this folder (default /workspace)")
	flags.StringArrayVarP(&opts.env, "env", "e", nil, "set NAME=VALUE")
	flags.StringVar(&opts.timeout, "timeout", units.Never, "kill it, and all that it started, after this long")
	flags.BoolVar(&opts.NoWake, "no-wake", false, "fail unless the sandbox is running")
	return cmd
}

func (a *app) exec(ctx context.Context, name string, opts execOptions) (exit api.Exit, err error) {
	if len(opts.Argv) == 0 {
		return exit, api.Errorf(api.CodeInvalid, "CMD is missing").WithHint("lull exec -it %s -- bash", name)
	}
	// As with timeout(1), a bare number is seconds.
	if _, err := strconv.ParseFloat(opts.timeout, 64); err == nil {
		opts.timeout += "s"
	}
	limit, err := units.ParseDuration(opts.timeout)
	if err != nil {
		return exit, usageError("--timeout: %v", err)
	}
	opts.TimeoutMS = (limit + time.Millisecond - 1).Milliseconds()
	if opts.Env, err = parseEnv(opts.env); err != nil {
		return exit, err
	}
	if !a.json {
		exit, err = a.stream(ctx, name, opts.ExecRequest, opts.stdin, opts.terminal)
		if exit.TimedOut {
			note("lull: the command timed out after %s", opts.timeout)
		}
		return exit, err
	}
	if opts.terminal {
		return exit, usageError("--json cannot go with --tty")
	}
	req := api.RunRequest{ExecRequest: opts.ExecRequest}
	if opts.stdin {
		input, err := io.ReadAll(io.LimitReader(os.Stdin, api.MaxRunOutput+1))
		if req.Stdin = string(input); err != nil || len(input) > api.MaxRunOutput {
			return exit, usageError("with --json, standard input must be readable and at most %s", formatSize(api.MaxRunOutput))
		}
	}
	result, err := a.host().Exec(ctx, name, req)
	if err != nil {
		return exit, err
	}
	return result.Exit, printJSON(result)
}

// stream runs a command joined to this process's input, output and signals.
func (a *app) stream(ctx context.Context, name string, exec api.ExecRequest, stdin, terminal bool) (api.Exit, error) {
	req := api.StreamRequest{ExecRequest: exec, Stdin: stdin}
	if terminal {
		req.Terminal = new(terminalSize())
	}
	process, err := watch(ctx, a, name, "waking "+name, func() (*client.Process, error) { return a.host().Start(ctx, name, req) })
	if err != nil {
		return api.Exit{}, err
	}
	if terminal && stdin && isTerminal(os.Stdin) {
		if before, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
			defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }()
		}
	}
	if stdin {
		go func() {
			// The command may end without reading it all.
			_, _ = io.CopyBuffer(process, struct{ io.Reader }{os.Stdin}, make([]byte, api.MaxStreamData))
			_ = process.CloseInput()
		}()
	}
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	go relaySignals(process, terminal, leave)
	exit, err := process.Wait(ctx, os.Stdout, os.Stderr)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return exit, err
}

// relaySignals passes signals on. One that has no effect, as in a sandbox that
// dozes, must not trap the user, so this process leaves soon after a SIGTERM or a
// SIGHUP, or at a third Ctrl-C.
func relaySignals(process *client.Process, terminal bool, leave context.CancelCauseFunc) {
	const patience, interrupts = 10 * time.Second, 3
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGWINCH)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	count := 0
	for sig := range signals {
		number := sig.(syscall.Signal)
		if number == syscall.SIGWINCH {
			if terminal {
				_ = process.Resize(terminalSize())
			}
			continue
		}
		giveUp := func() { leave(exitCode(128 + number)) }
		if number == syscall.SIGTERM || number == syscall.SIGHUP {
			time.AfterFunc(patience, giveUp)
		} else if count++; count == interrupts {
			giveUp()
		}
		_ = process.Signal(int(number))
	}
}

// terminalSize is zero if there is no terminal, and the host then picks one.
func terminalSize() api.TerminalSize {
	for _, f := range []*os.File{os.Stdout, os.Stdin, os.Stderr} {
		if cols, rows, err := term.GetSize(int(f.Fd())); err == nil {
			return api.TerminalSize{Cols: uint16(cols), Rows: uint16(rows)}
		}
	}
	return api.TerminalSize{}
}
