package client

import (
	"context"
	"net/http"

	"lull/api"
)

// Secrets lists the secrets. No call returns a value.
func (c *Client) Secrets(ctx context.Context) ([]api.Secret, error) {
	return call[[]api.Secret](ctx, c, http.MethodGet, "/secrets", nil)
}

// SetSecret makes a secret, or rotates it at once for every sandbox that has it.
func (c *Client) SetSecret(ctx context.Context, secret string, req api.SecretRequest) (api.Secret, error) {
	return call[api.Secret](ctx, c, http.MethodPut, "/secrets"+segment(secret), req)
}

// RemoveSecret removes a secret and its grants, and returns it as it was.
func (c *Client) RemoveSecret(ctx context.Context, secret string) (api.Secret, error) {
	return call[api.Secret](ctx, c, http.MethodDelete, "/secrets"+segment(secret), nil)
}

// Grant lets a sandbox use secrets.
func (c *Client) Grant(ctx context.Context, name string, secrets ...string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodPost, sandboxPath(name)+"/secrets/grant", api.SecretNames{Secrets: secrets})
}

// Revoke takes secrets from a sandbox, at once.
func (c *Client) Revoke(ctx context.Context, name string, secrets ...string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodPost, sandboxPath(name)+"/secrets/revoke", api.SecretNames{Secrets: secrets})
}

// Accounts lists the accounts.
func (c *Client) Accounts(ctx context.Context) ([]api.Account, error) {
	return call[[]api.Account](ctx, c, http.MethodGet, "/accounts", nil)
}

// AddAccount adds an account, or replaces its key or login.
func (c *Client) AddAccount(ctx context.Context, account string, req api.AccountRequest) (api.Account, error) {
	return call[api.Account](ctx, c, http.MethodPut, "/accounts"+segment(account), req)
}

// RemoveAccount removes an account, takes it from its sandboxes, and returns it as it was.
func (c *Client) RemoveAccount(ctx context.Context, account string) (api.Account, error) {
	return call[api.Account](ctx, c, http.MethodDelete, "/accounts"+segment(account), nil)
}

// DefaultAccount names the account that new sandboxes get, or api.NoAccount.
func (c *Client) DefaultAccount(ctx context.Context) (api.AccountChoice, error) {
	return call[api.AccountChoice](ctx, c, http.MethodGet, "/default-account", nil)
}

// SetDefaultAccount takes an account or api.NoAccount.
func (c *Client) SetDefaultAccount(ctx context.Context, account string) (api.AccountChoice, error) {
	return call[api.AccountChoice](ctx, c, http.MethodPut, "/default-account", api.AccountChoice{Account: account})
}

// UseAccount changes a sandbox's account, at once. api.NoAccount takes it away.
func (c *Client) UseAccount(ctx context.Context, name, account string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodPut, sandboxPath(name)+"/account", api.AccountChoice{Account: account})
}
