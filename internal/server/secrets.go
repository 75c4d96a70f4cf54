package server

import (
	"context"
	"net/http"

	"lull/api"
)

// SecretNamed is the part of a request that picks a secret.
type SecretNamed struct {
	Secret string `path:"secret"`
}

// AccountNamed is the part of a request that picks an account.
type AccountNamed struct {
	Account string `path:"account"`
}

type secretsOfSandbox struct {
	Named
	Body api.SecretNames
}

func (s *server) routeSecrets() {
	m := s.manager
	route(s, call("secrets", http.MethodGet, "/secrets", "List the secrets, without their values"), func(context.Context, *struct{}) ([]api.Secret, error) {
		return m.Secrets(), nil
	})
	route(s, call("set-secret", http.MethodPut, "/secrets/{secret}", "Make a secret, or rotate it"), func(_ context.Context, in *struct {
		SecretNamed
		Body api.SecretRequest
	}) (api.Secret, error) {
		return m.SetSecret(in.Secret, in.Body)
	})
	route(s, call("remove-secret", http.MethodDelete, "/secrets/{secret}", "Remove a secret and its grants"), func(_ context.Context, in *SecretNamed) (api.Secret, error) {
		return m.RemoveSecret(in.Secret)
	})
	route(s, call("grant", http.MethodPost, "/sandboxes/{name}/secrets/grant", "Let a sandbox use secrets"), func(ctx context.Context, in *secretsOfSandbox) (api.Sandbox, error) {
		return m.Grant(ctx, in.Name, api.Access{Secrets: in.Body.Secrets})
	})
	route(s, call("revoke", http.MethodPost, "/sandboxes/{name}/secrets/revoke", "Take secrets from a sandbox"), func(ctx context.Context, in *secretsOfSandbox) (api.Sandbox, error) {
		return m.Revoke(ctx, in.Name, in.Body.Secrets)
	})
}

func (s *server) routeAccounts() {
	m := s.manager
	route(s, call("agents", http.MethodGet, "/agents", "List the agents, and the accounts that each can use"), func(context.Context, *struct{}) ([]api.Agent, error) {
		return m.Agents(), nil
	})
	route(s, call("accounts", http.MethodGet, "/accounts", "List the accounts, without their keys and tokens"), func(context.Context, *struct{}) ([]api.Account, error) {
		return m.Accounts(), nil
	})
	route(s, call("add-account", http.MethodPut, "/accounts/{account}", "Add an account, or replace its key or login"), func(_ context.Context, in *struct {
		AccountNamed
		Body api.AccountRequest
	}) (api.Account, error) {
		return m.AddAccount(in.Account, in.Body)
	})
	route(s, call("remove-account", http.MethodDelete, "/accounts/{account}", "Remove an account"), func(_ context.Context, in *AccountNamed) (api.Account, error) {
		return m.RemoveAccount(in.Account)
	})
	route(s, call("default-account", http.MethodGet, "/default-account", "Name the account that new sandboxes get"), func(context.Context, *struct{}) (api.AccountChoice, error) {
		return api.AccountChoice{Account: m.DefaultAccount()}, nil
	})
	route(s, call("set-default-account", http.MethodPut, "/default-account", "Choose the account that new sandboxes get"), func(_ context.Context, in *struct{ Body api.AccountChoice }) (api.AccountChoice, error) {
		return in.Body, m.SetDefaultAccount(in.Body.Account)
	})
	route(s, call("use-account", http.MethodPut, "/sandboxes/{name}/account", "Change a sandbox's account"), func(ctx context.Context, in *struct {
		Named
		Body api.AccountChoice
	}) (api.Sandbox, error) {
		return m.Grant(ctx, in.Name, api.Access{Account: in.Body.Account})
	})
}
