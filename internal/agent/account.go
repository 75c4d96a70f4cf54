package agent

import (
	"fmt"
	"slices"
	"strings"

	"lull/api"
)

// Fitting returns the names of the accounts that it can use, and of the one that a new
// sandbox gets: the default, or else the only one. That may be empty.
func (a Agent) Fitting(accounts []api.Account) (names []string, usual string) {
	names = []string{}
	for _, account := range accounts {
		if !a.Fits(account) {
			continue
		}
		if names = append(names, account.Name); account.Default {
			usual = account.Name
		}
	}
	if len(names) == 1 {
		usual = names[0]
	}
	return names, usual
}

// CheckAccount refuses an account that it cannot use. One of a provider that is not built in
// passes, since only its user knows what that is for.
func (a Agent) CheckAccount(name string, accounts []api.Account) error {
	i := slices.IndexFunc(accounts, func(account api.Account) bool { return account.Name == name })
	if i < 0 || accounts[i].Provider == "" || a.Fits(accounts[i]) {
		return nil
	}
	return api.Errorf(api.CodeInvalid, "%s cannot use the account %s, which is %s; it takes %s", a.Name, name, describeKind(accounts[i].Provider, accounts[i].Kind), a.takes()).
		WithHint("lull account ls, or: %s", a.addCommand())
}

// MissingAccount is the refusal of a sandbox for which no account was chosen.
func (a Agent) MissingAccount(fitting []string) error {
	if len(fitting) > 0 {
		return api.Errorf(api.CodeNeedsAccount, "%s can use several accounts, and none is the default: %s", a.Name, strings.Join(fitting, ", ")).
			WithHint("add --account %s, or first: lull account default %[1]s", fitting[0])
	}
	return api.Errorf(api.CodeNeedsAccount, "%s needs an account: %s", a.Name, a.takes()).
		WithHint("%s; or add --account none, and sign in inside", a.addCommand())
}

func (a Agent) addCommand() string {
	return fmt.Sprintf("lull account add %s --provider %[1]s", a.Providers()[0])
}

func (a Agent) takes() string {
	var kinds []string
	for _, provider := range a.Providers() {
		for _, kind := range a.Accounts[provider] {
			kinds = append(kinds, describeKind(provider, kind))
		}
	}
	return strings.Join(kinds, " or ")
}

func describeKind(provider string, kind api.AccountKind) string {
	if kind == api.AccountLogin {
		return "a login with " + provider
	}
	return "an API key from " + provider
}
