// Package cli is the lull command. It changes things only through package client.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/client"
	"lull/internal/build"
	"lull/internal/home"
	"lull/internal/launch"
)

// The exit codes that are Lull's own.
const (
	exitFailed = 1
	exitUsage  = 2
	// exitExecFailed is any failure of Lull's in a command that passes a program's code through.
	exitExecFailed  = 125
	exitNotRunnable = 126
	exitNotFound    = 127
)

// exitCode ends the command with no message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

type app struct {
	json, verbose bool
	launcher      launch.Launcher
	clients       []*client.Client
	// running is false until the command line has been accepted.
	running bool
}

// Main runs one command and returns its exit code. programs holds the build.
func Main(args []string, programs fs.FS) int {
	a := &app{launcher: launch.Launcher{Programs: programs}}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	for _, c := range a.clients {
		c.Close()
	}
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	failure := api.AsError(err)
	if !a.running {
		failure.Code = api.CodeInvalid
	}
	if failure.Code == api.CodeInvalid && failure.Hint == "" {
		failure.Hint = cmd.CommandPath() + " --help"
	}
	a.blameOlderHost(cmd.Context(), failure)
	a.report(failure)
	switch {
	case cmd.Name() == "exec":
		return exitExecFailed
	case failure.Code == api.CodeNotRunnable && strings.HasSuffix(failure.Message, "not found"):
		return exitNotFound
	case failure.Code == api.CodeNotRunnable:
		return exitNotRunnable
	case failure.Code == api.CodeInvalid:
		return exitUsage
	}
	return exitFailed
}

func (a *app) report(failure *api.Error) {
	if a.json {
		_ = json.NewEncoder(os.Stderr).Encode(failure)
		return
	}
	fmt.Fprintln(os.Stderr, "lull:", plain(strings.TrimSpace(failure.Message)))
	if failure.Hint != "" {
		fmt.Fprintln(os.Stderr, "next:", plain(failure.Hint))
	}
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:           "lull",
		Short:         "Linux sandboxes that doze, and wake with their programs intact",
		Example:       "  lull new                      # a sandbox with every default, and a shell in it\n  lull hibernate lab-sandbox\n  lull attach lab-sandbox",
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(*cobra.Command, []string) (err error) {
			if os.Getenv("LULL_HOST") != "" {
				return errors.New("LULL_HOST is set, but this Lull reaches only the host on this machine; unset it")
			}
			a.launcher.Home, err = home.Default()
			return err
		},
	}
	if id, err := build.IDOf(a.launcher.Programs); err == nil {
		root.Version = "build " + id
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "answer in JSON")
	root.PersistentFlags().BoolVarP(&a.verbose, "verbose", "v", false, "show each step on standard error")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Get started:", a.projectCommands()},
		{"Make and use:", []*cobra.Command{a.newCommand(), a.upCommand(), a.createCommand(), a.execCommand(), a.copyCommand(), a.filesCommand(), a.setCommand()}},
		{"Terminals and processes:", []*cobra.Command{
			a.attachCommand(), a.shellCommand(), a.sessionsCommand(), a.screenCommand(), a.runCommand(), a.psCommand(), a.logsCommand(), a.killCommand(),
		}},
		{"Messages:", a.conversationCommands()},
		{"Network and access:", []*cobra.Command{
			a.netCommand(), a.portCommand(), a.secretCommand(), a.accountCommand(), a.sshCommand(), a.sshConfigCommand(), a.sshProxyCommand(),
		}},
		{"Put away and bring back:", a.verbCommands()},
		{"Undo and copy:", []*cobra.Command{a.pointCommand(), a.forkCommand(), a.diffCommand(), a.templateCommand()}},
		{"Look:", append([]*cobra.Command{a.listCommand(), a.inspectCommand(), a.historyCommand(), a.consoleCommand(), a.waitCommand(), a.eventsCommand()}, a.usageCommands()...)},
		{"Host and set-up:", []*cobra.Command{a.imageCommand(), a.hostCommand(), a.configCommand(), a.doctorCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// command returns a command whose arguments are the capitalised words of use. One
// in brackets is optional, and one with dots takes the rest.
func (a *app) command(use, short string, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, args []string) error { return checkArgs(cmd, use, args) },
		RunE: func(cmd *cobra.Command, args []string) error {
			a.running = true
			return run(cmd.Context(), args)
		},
	}
}

func checkArgs(cmd *cobra.Command, use string, args []string) error {
	wanted := strings.Fields(use)[1:]
	use = cmd.Parent().CommandPath() + " " + use
	for i, word := range wanted {
		if strings.HasPrefix(word, "[") {
			break
		}
		if i >= len(args) {
			return fmt.Errorf("%s is missing: %s", word, use)
		}
	}
	if !strings.Contains(use, "...") && len(args) > len(wanted) {
		return fmt.Errorf("unexpected argument %q: %s", args[len(wanted)], use)
	}
	return nil
}

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: func(_ *cobra.Command, args []string) error {
		names := make([]string, len(commands))
		for i, c := range commands {
			names[i] = c.Name()
		}
		if len(args) > 0 {
			return fmt.Errorf("unknown command %q: lull %s takes one of: %s", args[0], use, strings.Join(names, ", "))
		}
		return fmt.Errorf("lull %s takes one of: %s", use, strings.Join(names, ", "))
	}}
	cmd.AddCommand(commands...)
	return cmd
}

func usageError(format string, args ...any) error {
	return api.Errorf(api.CodeInvalid, format, args...)
}

// host returns a client that starts the host if there is none.
func (a *app) host() *client.Client { return a.connect(a.launcher.Host) }

// look returns a client that can only look, and never starts a host.
func (a *app) look() *client.Client { return a.connect(a.launcher.Look) }

func (a *app) connect(dial func(context.Context) (net.Conn, error)) *client.Client {
	c := client.New(client.Options{Dial: dial})
	a.clients = append(a.clients, c)
	return c
}
