package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"lull/api"
)

func registerAccess(flags *pflag.FlagSet, access *api.Access) {
	flags.StringSliceVar(&access.Secrets, "secret", nil, "grant it a `secret`; may be repeated")
	flags.StringVar(&access.Account, "account", "", "its `account`, or none (default: what lull account default names)")
}

func (a *app) secretCommand() *cobra.Command {
	list := a.command("ls", "List the secrets, without their values", func(ctx context.Context, _ []string) error {
		secrets, err := a.look().Secrets(ctx)
		if err != nil {
			return err
		}
		err = answerTable(a, secrets, "NAME\tHOSTS\tGIT\tSANDBOXES\tSET", func(s api.Secret) []string {
			return []string{s.Name, formatHosts(s.Hosts), formatSwitch(s.Git), formatNames(s.Sandboxes), formatTime(s.SetAt)}
		})
		for _, s := range secrets {
			a.noteProblem(s.Problem)
		}
		return err
	})
	list.Aliases = []string{"list"}
	remove := a.command("rm SECRET", "Remove a secret, and take it from every sandbox", func(ctx context.Context, args []string) error {
		secret, err := a.host().RemoveSecret(ctx, args[0])
		if err != nil {
			return err
		}
		return a.answer(secret, "%s is removed", secret.Name)
	})
	remove.Aliases = []string{"remove"}
	grant := a.command("grant NAME SECRET...", "Let a sandbox use secrets", func(ctx context.Context, args []string) error {
		sandbox, err := a.host().Grant(ctx, args[0], args[1:]...)
		if err != nil {
			return err
		}
		defer a.noteUnreached(ctx, sandbox)
		return a.answer(sandbox, "%s has %s; commands that start from now on get the placeholders", sandbox.Name, formatNames(sandbox.Secrets))
	})
	revoke := a.command("revoke NAME SECRET...", "Take secrets from a sandbox, at once", func(ctx context.Context, args []string) error {
		sandbox, err := a.host().Revoke(ctx, args[0], args[1:]...)
		if err != nil {
			return err
		}
		return a.answer(sandbox, "%s does not have %s", sandbox.Name, formatNames(args[1:]))
	})
	return group("secret", "Keep keys that sandboxes can use and never see", a.setSecretCommand(), list, remove, grant, revoke)
}

func (a *app) setSecretCommand() *cobra.Command {
	var (
		cmd    *cobra.Command
		req    api.SecretRequest
		source valueSource
		git    bool
	)
	cmd = a.command("set SECRET", "Make a secret, or rotate it", func(ctx context.Context, args []string) (err error) {
		if cmd.Flags().Changed("git") {
			req.Git = &git
		}
		if req.Value, err = source.read("Value (hidden): "); err != nil {
			return err
		}
		secret, err := a.host().SetSecret(ctx, args[0], req)
		if err != nil {
			return err
		}
		if len(secret.Sandboxes) > 0 {
			return a.answer(secret, "%s is set for %s, and now in use by %s", secret.Name, formatHosts(secret.Hosts), formatNames(secret.Sandboxes))
		}
		return a.answer(secret, "%s is set for %s\nTo use it: lull secret grant NAME %[1]s", secret.Name, formatHosts(secret.Hosts))
	})
	cmd.Long = cmd.Short + ".\n\nSECRET is the variable that holds its placeholder inside. The value comes from a hidden\nprompt, standard input or --from-env. A rotation keeps the options that it leaves out."
	source.register(cmd)
	cmd.Flags().StringArrayVar(&req.Hosts, "host", nil, "a `host` that may get the value: NAME, *.NAME or host, with an optional :PORT; may be repeated")
	cmd.Flags().BoolVar(&git, "git", false, "have git sign in to those hosts with it (default for GITHUB_TOKEN and GH_TOKEN)")
	return cmd
}

// noteProblem follows a table with what is wrong with one of its rows.
func (a *app) noteProblem(problem *api.Error) {
	if problem != nil && !a.json {
		a.report(problem)
	}
}

func formatNames(names []string) string { return cmp.Or(strings.Join(names, ", "), none) }

func formatHosts(hosts []string) string {
	short := make([]string, len(hosts))
	for i, host := range hosts {
		short[i] = strings.TrimSuffix(host, ":443")
	}
	return formatNames(short)
}

func formatSwitch(on bool) string {
	if on {
		return "yes"
	}
	return none
}
