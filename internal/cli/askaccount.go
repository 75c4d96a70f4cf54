package cli

import (
	"context"
	"fmt"
	"slices"

	"lull/api"
)

// askForAccount returns the account that an agent's new sandbox gets. If there is none it has
// the user, who must be at a terminal, choose or add one. That may be api.NoAccount.
func (a *app) askForAccount(ctx context.Context, agent string) (name string, err error) {
	found, err := a.findAgent(ctx, agent)
	if err != nil || found.Account != "" {
		return found.Account, err
	}
	var choices []string
	var actions []func() (string, error)
	offer := func(choice string, action func() (string, error)) {
		choices, actions = append(choices, choice), append(actions, action)
	}
	for _, account := range found.Accounts {
		offer("use the account "+account, func() (string, error) { return account, nil })
	}
	for _, provider := range found.Providers {
		offer("enter an API key from "+provider, func() (string, error) { return a.addAskedAccount(ctx, provider, false) })
	}
	for _, provider := range found.Logins {
		offer("sign in to a subscription with "+provider, func() (string, error) { return a.addAskedAccount(ctx, provider, true) })
	}
	offer("none: sign in inside the sandbox, which then holds the login itself", func() (string, error) { return api.NoAccount, nil })
	picked, err := pick(agent+" needs an account. Lull keeps its key or login outside the sandbox.", choices...)
	if err != nil {
		return "", err
	}
	return actions[picked]()
}

// addAskedAccount adds an account that is named after its provider.
func (a *app) addAskedAccount(ctx context.Context, provider string, signsIn bool) (name string, err error) {
	req := api.AccountRequest{Provider: provider}
	if signsIn {
		req.Login, err = signIn(ctx, provider)
	} else {
		req.Key, err = readHidden("API key (hidden): ")
	}
	if err != nil {
		return "", err
	}
	taken, err := a.host().Accounts(ctx)
	if err != nil {
		return "", err
	}
	name = provider
	for n := 2; slices.ContainsFunc(taken, func(account api.Account) bool { return account.Name == name }); n++ {
		name = fmt.Sprint(provider, "-", n)
	}
	if _, err := a.host().AddAccount(ctx, name, req); err != nil {
		return "", err
	}
	note("Added the account %s.", name)
	return name, nil
}
