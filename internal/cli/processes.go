package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"lull/api"
	"lull/client"
)

// processOptions is the options that run and shell share.
type processOptions struct {
	api.ProcessRequest
	flags *pflag.FlagSet
	env   []string
}

func (o *processOptions) register(flags *pflag.FlagSet) {
	o.flags = flags
	flags.StringVar(&o.Name, "name", "", "its name (default: the program's, numbered if that is taken)")
	registerCommandFlags(flags, &o.User, &o.Workdir, &o.env)
}

func (o *processOptions) request() (req api.ProcessRequest, err error) {
	if err = refuseEmpty(o.flags, "name"); err == nil {
		o.Env, err = parseEnv(o.env)
	}
	return o.ProcessRequest, err
}

func (a *app) runCommand() *cobra.Command {
	var (
		opts             processOptions
		detach, terminal bool
		restart          string
	)
	cmd := a.commandWithArgv("run NAME [--] CMD...", "Start a named process, which outlasts this command", func(ctx context.Context, name string, argv []string) error {
		req, err := opts.request()
		if req.Argv, req.Restart = argv, api.Restarts(strings.ToLower(restart)); err != nil {
			return err
		}
		if !slices.Contains(api.RestartPolicies, req.Restart) {
			return usageError("--restart takes no, on-failure, always or unless-stopped, not %.40q", restart)
		}
		if terminal && !detach && !a.json && atTerminal() {
			return a.attach(ctx, name, api.AttachRequest{Start: &req})
		} else if terminal {
			req.Terminal = new(terminalSize())
		}
		c := a.host()
		p, err := watch(ctx, a, name, "waking "+name, func() (api.Process, error) { return c.Spawn(ctx, name, req) })
		if err != nil || detach {
			return a.answerProcess(p, err)
		}
		return a.stayWith(ctx, c, name, p)
	})
	cmd.Long = cmd.Short + ".\n\nWithout -d it shows the output, and exits as the process does. Ctrl-C then ends the process."
	flags := cmd.Flags()
	opts.register(flags)
	flags.BoolVarP(&detach, "detach", "d", false, "return once it has started")
	flags.BoolVarP(&terminal, "tty", "t", false, "make it a terminal session")
	flags.StringVar(&restart, "restart", "no", "start it again: no, on-failure, always or unless-stopped")
	flags.BoolVar(&opts.KeepAwake, "keep-awake", false, "never let the sandbox doze by itself while it runs")
	return cmd
}

// stayWith shows a process's output until it has ended for good.
func (a *app) stayWith(ctx context.Context, c *client.Client, name string, p api.Process) error {
	process, interrupted := p.Name, make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT)
	go func() {
		<-interrupted
		signal.Reset(syscall.SIGINT)
		_, _ = c.Kill(ctx, name, process, 0)
	}()
	// The wait begins at once, since it is what keeps the sandbox awake.
	both, waiting := errgroup.WithContext(ctx)
	if p.Terminal == nil && !a.json {
		both.Go(func() error { return copyLogs(waiting, c, name, process, -1, true) })
	}
	both.Go(func() (err error) {
		p, err = c.WaitProcess(waiting, name, process)
		return err
	})
	err := both.Wait()
	if err == nil && a.json {
		err = printJSON(p)
	} else if err == nil && p.Terminal != nil {
		err = copyLogs(ctx, c, name, process, -1, false)
	}
	if err != nil {
		return err
	} else if p.ExitCode == nil {
		return api.Errorf(api.CodeCanceled, "%s ended before %s did", name, process).WithHint("lull history %s", name)
	}
	return exitCode(*p.ExitCode)
}

func (a *app) answerProcess(p api.Process, err error) error {
	if err != nil {
		return err
	}
	return a.answer(p, "%s is %s", p.Name, describeProcess(p))
}

func describeProcess(p api.Process) string {
	if p.ExitCode != nil && (p.State == api.ProcessExited || p.State == api.ProcessRestarting) {
		return fmt.Sprintf("%s (%d)", p.State, *p.ExitCode)
	}
	return string(p.State)
}

// formatCommand is for a listing, not for a shell.
func formatCommand(argv []string) string {
	if len(argv) == 0 {
		return "(the user's shell)"
	}
	const most = 60
	line := []rune(strings.Join(strings.Fields(strings.Join(argv, " ")), " "))
	if len(line) > most {
		line = append(line[:most-1], '…')
	}
	return string(line)
}

func (a *app) psCommand() *cobra.Command {
	return a.command("ps NAME", "List a sandbox's named processes and sessions", func(ctx context.Context, args []string) error {
		processes, err := a.look().Processes(ctx, args[0])
		if err != nil {
			return err
		} else if len(processes) == 0 && !a.json {
			return a.answer(nil, "No named processes. `lull run %s -d -- CMD` starts one.", args[0])
		}
		return answerTable(a, processes, "NAME\tKIND\tSTATE\tPID\tRESTART\tRESTARTS\tSTARTED\tCOMMAND", func(p api.Process) []string {
			kind, pid := "process", none
			if p.Terminal != nil {
				kind = "session"
			}
			if p.PID != 0 {
				pid = fmt.Sprint(p.PID)
			}
			return []string{p.Name, kind, describeProcess(p), pid, string(p.Restart), fmt.Sprint(p.Restarts), formatTime(p.StartedAt), formatCommand(p.Argv)}
		})
	})
}

// signalNames is in the order of Linux's numbers, from 1.
const signalNames = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"

func parseSignal(text string) (int, error) {
	if n, err := strconv.Atoi(text); err == nil && n >= 1 && n <= 64 {
		return n, nil
	}
	for i, name := range strings.Fields(signalNames) {
		if name == strings.TrimPrefix(strings.ToUpper(text), "SIG") {
			return i + 1, nil
		}
	}
	return 0, api.Errorf(api.CodeInvalid, "there is no signal %.40q", text).WithHint("try --signal HUP")
}

func (a *app) killCommand() *cobra.Command {
	var (
		cmd    *cobra.Command
		name   string
		forget bool
	)
	cmd = a.command("kill NAME PROCESS", "End a named process, and all that it started", func(ctx context.Context, args []string) error {
		c := a.host()
		if !cmd.Flags().Changed("signal") {
			return a.answerProcess(watch(ctx, a, args[0], "ending "+args[1], func() (api.Process, error) {
				if forget {
					return c.RemoveProcess(ctx, args[0], args[1])
				}
				return c.Kill(ctx, args[0], args[1], 0)
			}))
		}
		number, err := parseSignal(name)
		if err != nil {
			return err
		} else if forget {
			return usageError("--signal and --rm exclude each other")
		}
		return a.answerProcess(c.Kill(ctx, args[0], args[1], number))
	})
	cmd.Long = cmd.Short + ".\n\nIt gets SIGTERM, and SIGKILL after 10 seconds. It is not started again, except that one\nwhose policy is always comes back at the sandbox's next start."
	cmd.Flags().StringVarP(&name, "signal", "s", "", "only send this signal; its restart policy still holds")
	cmd.Flags().BoolVar(&forget, "rm", false, "also forget it and its log")
	acceptYes(cmd)
	return cmd
}
