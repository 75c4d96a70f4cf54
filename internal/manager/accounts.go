package manager

import (
	"maps"
	"slices"

	"lull/api"
	"lull/internal/agent"
)

// Accounts lists the accounts.
func (m *Manager) Accounts() []api.Account {
	all := m.vault.Accounts()
	for _, account := range all {
		m.nameSandboxes(account.Sandboxes)
	}
	return all
}

// AddAccount adds an account, or replaces its key or login for every sandbox that uses it.
func (m *Manager) AddAccount(name string, req api.AccountRequest) (api.Account, error) {
	account, err := m.vault.AddAccount(name, req)
	m.tellHolders(account.Sandboxes)
	return account, vaultError("add the account", err)
}

// RemoveAccount removes an account, takes it from its sandboxes, and returns it as it was.
func (m *Manager) RemoveAccount(name string) (api.Account, error) {
	account, err := m.vault.RemoveAccount(name)
	m.tellHolders(account.Sandboxes)
	return account, vaultError("remove the account", err)
}

// DefaultAccount returns the account that new sandboxes get, or api.NoAccount.
func (m *Manager) DefaultAccount() string { return m.vault.DefaultAccount() }

// SetDefaultAccount takes an account or api.NoAccount. It changes no sandbox that exists.
func (m *Manager) SetDefaultAccount(name string) error {
	return vaultError("set the default account", m.vault.SetDefaultAccount(name))
}

// accountFor returns the account that a new sandbox of an agent gets.
func (m *Manager) accountFor(a agent.Agent, req api.CreateRequest) (string, error) {
	accounts := m.vault.Accounts()
	if req.Account != "" {
		return req.Account, a.CheckAccount(req.Account, accounts)
	}
	if slices.ContainsFunc(slices.AppendSeq(slices.Clone(req.Secrets), maps.Keys(req.Env)), a.SignsInWith) {
		return api.NoAccount, nil
	}
	fitting, usual := a.Fitting(accounts)
	if usual == "" {
		return "", a.MissingAccount(fitting)
	}
	return usual, nil
}
