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
	"github.com/spf13/pflag"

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

// commandWithArgv returns a command whose arguments are a sandbox's name and a command line.
func (a *app) commandWithArgv(use, short string, run func(ctx context.Context, name string, argv []string) error) *cobra.Command {
	var cmd *cobra.Command
	cmd = a.command(use, short, func(ctx context.Context, args []string) error {
		if done, err := parseOptionsAfterName(cmd, args); done {
			return err
		} else if cmd.Flags().NArg() == 0 {
			return api.Errorf(api.CodeInvalid, "CMD is missing").WithHint("lull shell %s", args[0])
		}
		return run(ctx, args[0], cmd.Flags().Args())
	})
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// parseOptionsAfterName reads those up to the command's first word. They may leave nothing more to do.
func parseOptionsAfterName(cmd *cobra.Command, args []string) (done bool, err error) {
	if err := cmd.Flags().Parse(args[1:]); err != nil {
		return true, usageError("%v", err)
	}
	if help, _ := cmd.Flags().GetBool("help"); help {
		return true, cmd.Help()
	}
	return false, nil
}

func registerCommandFlags(flags *pflag.FlagSet, user, workdir *string, env *[]string) {
	flags.StringVarP(user, "user", "u", "", "run as USER[:GROUP] (default root)")
	flags.StringVarP(workdir, "workdir", "w", "", "run in this folder (default /workspace)")
	flags.StringArrayVarP(env, "env", "e", nil, "set NAME=VALUE")
}

func (a *app) execCommand() *cobra.Command {
	var opts execOptions
	cmd := a.commandWithArgv("exec NAME [--] CMD...", "Run a command in a sandbox, waking or starting it", func(ctx context.Context, name string, argv []string) error {
		opts.Argv = argv
		exit, err := a.exec(ctx, name, opts)
		if err != nil {
			return err
		}
		return exitCode(exit.ExitCode)
	})
	cmd.Long = cmd.Short + ".\n\nThe exit code is the program's own, 128+N for signal N, 124 if it timed out,\n125 if Lull failed, 126 if it could not run, and 127 if it was not found."
	flags := cmd.Flags()
	flags.BoolVarP(&opts.stdin, "interactive", "i", false, "pass standard input to it")
	flags.BoolVarP(&opts.terminal, "tty", "t", false, "give it a terminal")
	registerCommandFlags(flags, &opts.User, &opts.Workdir, &opts.env)
	flags.StringVar(&opts.timeout, "timeout", units.Never, "kill it, and all that it started, after this long")
	flags.BoolVar(&opts.NoWake, "no-wake", false, "fail unless the sandbox is running")
	return cmd
}

func (a *app) exec(ctx context.Context, name string, opts execOptions) (exit api.Exit, err error) {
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
	req := api.StreamRequest{ExecRequest: exec, Stdin: stdin, GuardStdout: isTerminal(os.Stdout), GuardStderr: isTerminal(os.Stderr)}
	if terminal {
		req.Terminal = new(terminalSize())
	}
	process, err := watch(ctx, a, name, "waking "+name, func() (*client.Stream, error) { return a.host().Start(ctx, name, req) })
	if err != nil {
		return api.Exit{}, err
	}
	var d display
	if terminal && stdin && isTerminal(os.Stdin) {
		d.takeKeyboard()
	}
	// One command may set a mode for the next, as tput does, unless it was given a terminal.
	if terminal {
		defer d.restore()
	}
	process.Bridge = func(control api.StreamControl) { d.print(d.cross(control) + "\r\n") }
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
	exit, err := process.Wait(ctx, d.writer(os.Stdout), d.writer(os.Stderr))
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return exit, err
}

// relaySignals passes signals on. One that has no effect, as in a sandbox that
// dozes, must not trap the user, so this process leaves soon after a SIGTERM or a
// SIGHUP, or at a third Ctrl-C.
func relaySignals(process *client.Stream, terminal bool, leave context.CancelCauseFunc) {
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
