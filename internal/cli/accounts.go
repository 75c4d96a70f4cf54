package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"lull/api"
	"lull/internal/provider"
)

func (a *app) accountCommand() *cobra.Command {
	list := a.command("ls", "List the accounts, and what is wrong with any", func(ctx context.Context, _ []string) error {
		accounts, err := a.look().Accounts(ctx)
		if err != nil {
			return err
		}
		err = answerTable(a, accounts, "NAME\tPROVIDER\tKIND\tDEFAULT\tHOSTS\tSANDBOXES\tSTATUS", func(c api.Account) []string {
			return []string{c.Name, cmp.Or(c.Provider, none), string(c.Kind), formatSwitch(c.Default), formatHosts(c.Hosts), formatNames(c.Sandboxes), accountStatus(c)}
		})
		for _, c := range accounts {
			a.noteProblem(c.Problem)
		}
		return err
	})
	list.Aliases = []string{"list"}
	remove := a.command("rm ACCOUNT", "Remove an account, and take it from every sandbox", func(ctx context.Context, args []string) error {
		account, err := a.host().RemoveAccount(ctx, args[0])
		if err != nil {
			return err
		}
		return a.answer(account, "%s is removed", account.Name)
	})
	remove.Aliases = []string{"remove"}
	use := a.command("use NAME ACCOUNT", "Change a sandbox's account, at once; none takes it away", func(ctx context.Context, args []string) error {
		sandbox, err := a.host().UseAccount(ctx, args[0], args[1])
		if err != nil {
			return err
		} else if sandbox.Account == "" {
			return a.answer(sandbox, "%s has no account", sandbox.Name)
		}
		defer a.noteUnreached(ctx, sandbox)
		return a.answer(sandbox, "%s uses %s; commands that start from now on get its placeholder", sandbox.Name, sandbox.Account)
	})
	return group("account", "Keep the keys and logins of model providers", a.addAccountCommand(), list, remove, a.defaultAccountCommand(), use)
}

func accountStatus(account api.Account) string {
	switch {
	case account.Problem == nil:
		return "ok"
	case account.Problem.Code == api.CodeRefused:
		return "signed out"
	}
	return "failing"
}

func (a *app) defaultAccountCommand() *cobra.Command {
	return a.command("default [ACCOUNT]", "Show or choose the account that every new sandbox gets; none for no account", func(ctx context.Context, args []string) error {
		if len(args) == 0 {
			choice, err := a.look().DefaultAccount(ctx)
			if err != nil {
				return err
			}
			return a.answer(choice, "%s", choice.Account)
		}
		choice, err := a.host().SetDefaultAccount(ctx, args[0])
		if err != nil {
			return err
		} else if choice.Account == api.NoAccount {
			return a.answer(choice, "new sandboxes get no account, but for an agent that only one fits")
		}
		return a.answer(choice, "new sandboxes get %s, unless they are made with --account none", choice.Account)
	})
}

func (a *app) addAccountCommand() *cobra.Command {
	var (
		cmd       *cobra.Command
		req       api.AccountRequest
		key       valueSource
		loginFile string
		signsIn   bool
	)
	cmd = a.command("add ACCOUNT", "Add an API key or a subscription login, or replace an account's", func(ctx context.Context, args []string) error {
		err := cmp.Or(provider.CheckAccountName(args[0]), refuseEmpty(cmd.Flags(), "provider", "login", "token-url", "client-id"))
		switch {
		case err != nil:
		case signsIn:
			req.Login, err = signIn(ctx, req.Provider)
		case loginFile != "":
			req.Login, err = readLogin(loginFile, args[0])
		default:
			req.Key, err = key.read("API key (hidden): ")
		}
		if err != nil {
			return err
		}
		account, err := a.host().AddAccount(ctx, args[0], req)
		if err != nil {
			return err
		}
		if loginFile != "" && !a.json {
			note("Lull now refreshes this login: delete other copies, since using one would sign it out")
		}
		return a.answer(account, "%s is ready for %s\nTo use it: lull account use NAME %[1]s, or lull account default %[1]s", account.Name, formatHosts(account.Hosts))
	})
	cmd.Long = cmd.Short + ".\n\nA key comes from a hidden prompt, standard input or --from-env. No sandbox gets the\naccount until you say so, but for a new one whose agent can use no other."
	key.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&req.Provider, "provider", "", "anthropic or openai (default: what the key or login shows)")
	flags.BoolVar(&signsIn, "sign-in", false, "make a login for Lull alone, with the provider's own program")
	flags.StringVar(&loginFile, "login", "", "take over the login in this `file`, or - for standard input")
	flags.StringVar(&req.TokenURL, "token-url", "", "for another issuer: the `URL` at which the login is refreshed")
	flags.StringVar(&req.ClientID, "client-id", "", "for another issuer: the OAuth client's `id`")
	flags.StringArrayVar(&req.Hosts, "host", nil, "for another provider: a `host` that gets the key or token; may be repeated")
	flags.StringArrayVar(&req.Env, "env", nil, "for another provider: a `variable` that holds the placeholder; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("from-env", "login", "sign-in")
	return cmd
}
