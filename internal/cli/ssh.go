package cli

import (
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lull/api"
	"lull/internal/home"
)

// exitSSHFailed is what OpenSSH exits with when a failure is not the command's.
const exitSSHFailed = 255

func (a *app) sshCommand() *cobra.Command {
	var cmd *cobra.Command
	cmd = a.command("ssh NAME [--] [CMD...]", "Log in to a sandbox with OpenSSH, waking or starting it", func(ctx context.Context, args []string) error {
		if done, err := parseOptionsAfterName(cmd, args); done {
			return err
		}
		err := a.becomeSSH(ctx, args[0], cmd.Flags())
		if api.IsCode(err, api.CodeInvalid) {
			return err
		}
		a.report(api.AsError(err))
		return exitCode(exitSSHFailed)
	})
	cmd.Long = cmd.Short + ".\n\nAs with ssh, the words of CMD are joined and given to the user's shell. The exit code is\nthe command's own, or 255 if the connection failed. ~/.ssh/config is not read."
	cmd.Example = "  lull ssh demo\n  lull ssh demo -- 'ls /workspace | wc -l'\n  lull ssh demo -N -L 8080:localhost:3000"
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringP("user", "u", api.ImageUser, "log in as this user, in place of the image's own")
	// Each of these has OpenSSH's own letter, and is passed on under it.
	flags.BoolP("forward-agent", "A", false, "let it list and sign with your agent's keys")
	flags.StringArrayP("local-forward", "L", nil, "forward [ADDR:]PORT:HOST:PORT, or a socket, into the sandbox")
	flags.StringArrayP("remote-forward", "R", nil, "forward PORT:HOST:PORT, or a socket, out of the sandbox")
	flags.StringArrayP("dynamic-forward", "D", nil, "run a SOCKS proxy into the sandbox on [ADDR:]PORT")
	flags.BoolP("no-command", "N", false, "only forward")
	flags.CountP("tty", "t", "give CMD a terminal; twice, even if there is none here")
	flags.BoolP("no-tty", "T", false, "give it no terminal")
	flags.StringArrayP("option", "o", nil, "set an option of ssh_config, as NAME=VALUE")
	return cmd
}

// becomeSSH replaces this process with OpenSSH, and so returns only an error.
func (a *app) becomeSSH(ctx context.Context, name string, flags *pflag.FlagSet) error {
	if a.json {
		return api.Errorf(api.CodeInvalid, "--json cannot go with ssh").WithHint("lull exec --json %s -- CMD", name)
	} else if err := refuseEmpty(flags, "user"); err != nil {
		return err
	}
	program, err := exec.LookPath("ssh")
	if err != nil {
		return api.Errorf(api.CodeUnsupported, "OpenSSH's ssh is not installed").WithHint("install the package openssh-client, or use: lull shell %s", name)
	}
	// OpenSSH would bury the news of a missing sandbox under its own errors.
	sandbox, err := a.host().Get(ctx, name)
	if err != nil {
		return err
	}
	proxyArgs := []string{sandbox.ID}
	for flag, output := range map[string]*os.File{"--guard-stdout": os.Stdout, "--guard-stderr": os.Stderr} {
		if isTerminal(output) {
			proxyArgs = append(proxyArgs, flag)
		}
	}
	options, err := sshOptions(a.launcher.Home, strings.Join(proxyArgs, " "))
	if err != nil {
		return err
	}
	// The first setting of an option wins, so the user's come first.
	argv := append([]string{"ssh", "-F", os.DevNull}, passedToSSH(flags)...)
	for _, option := range options {
		argv = append(argv, "-o", option.Name+" "+option.Value)
	}
	return syscall.Exec(program, slices.Concat(argv, []string{"--", sandbox.Name + sshDomain}, flags.Args()), os.Environ())
}

func passedToSSH(flags *pflag.FlagSet) (argv []string) {
	flags.Visit(func(flag *pflag.Flag) {
		option := "-" + flag.Shorthand
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			for _, value := range list.GetSlice() {
				argv = append(argv, option, value)
			}
		} else if times, err := flags.GetCount(flag.Name); err == nil {
			argv = append(argv, slices.Repeat([]string{option}, max(0, min(times, 2)))...)
		} else if flag.Name == "user" {
			argv = append(argv, "-l", flag.Value.String())
		} else if flag.Value.String() == "true" {
			argv = append(argv, option)
		}
	})
	return argv
}

func (a *app) sshProxyCommand() *cobra.Command {
	var (
		store string
		opts  api.SSHOptions
	)
	cmd := a.command(sshProxy+" NAME", "Join standard input and output to a sandbox's SSH server", func(ctx context.Context, args []string) (err error) {
		if store != "" {
			if a.launcher.Home, err = home.At(store); err != nil {
				return err
			}
		}
		name := strings.TrimSuffix(strings.ToLower(args[0]), sshDomain)
		conn, err := watch(ctx, a, name, "waking "+name, func() (io.ReadWriteCloser, error) { return a.host().SSH(ctx, name, opts) })
		if err != nil {
			return err
		}
		// Either side's end is the connection's, and OpenSSH says what that means.
		ended := make(chan struct{}, 2)
		pass := func(to io.Writer, from io.Reader) {
			_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10))
			ended <- struct{}{}
		}
		go pass(conn, os.Stdin)
		go pass(os.Stdout, conn)
		<-ended
		return nil
	})
	cmd.Hidden = true
	cmd.Flags().StringVar(&store, "store", "", "the store, in place of $LULL_HOME")
	cmd.Flags().BoolVar(&opts.GuardStdout, "guard-stdout", false, "filter standard output even with no terminal")
	cmd.Flags().BoolVar(&opts.GuardStderr, "guard-stderr", false, "filter standard error even with no terminal")
	return cmd
}
