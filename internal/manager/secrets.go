package manager

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/policy"
	"lull/internal/store"
)

// Nothing here waits in a sandbox's queue, so a revocation holds whatever the sandbox is doing.

// credentials returns what a sandbox may use. It reads no disk.
func (m *Manager) credentials(r store.Sandbox) []policy.Credential { return m.vault.Credentials(r.ID) }

// accountHosts returns the hosts of a sandbox's account.
func (m *Manager) accountHosts(r store.Sandbox) []policy.Rule { return m.vault.AccountHosts(r.ID) }

// Secrets lists the secrets.
func (m *Manager) Secrets() []api.Secret {
	all := m.vault.Secrets()
	for _, secret := range all {
		m.nameSandboxes(secret.Sandboxes)
	}
	return all
}

// SetSecret makes a secret, or rotates it for every sandbox that has it.
func (m *Manager) SetSecret(name string, req api.SecretRequest) (api.Secret, error) {
	secret, err := m.vault.SetSecret(name, req)
	m.tellHolders(secret.Sandboxes)
	return secret, vaultError("set the secret", err)
}

// RemoveSecret removes a secret and its grants, and returns it as it was.
func (m *Manager) RemoveSecret(name string) (api.Secret, error) {
	secret, err := m.vault.RemoveSecret(name)
	m.tellHolders(secret.Sandboxes)
	return secret, vaultError("remove the secret", err)
}

// Grant gives a sandbox secrets, and changes its account if access names one.
func (m *Manager) Grant(ctx context.Context, ref string, access api.Access) (api.Sandbox, error) {
	return m.changeAccess(ctx, ref, func(r store.Sandbox) error {
		if a, ok := m.agentOf(r); ok {
			if err := a.CheckAccount(access.Account, m.vault.Accounts()); err != nil {
				return err
			}
		}
		return m.vault.Grant(r.ID, access)
	})
}

// Revoke takes secrets from a sandbox.
func (m *Manager) Revoke(ctx context.Context, ref string, secrets []string) (api.Sandbox, error) {
	return m.changeAccess(ctx, ref, func(r store.Sandbox) error { return m.vault.Revoke(r.ID, secrets) })
}

func (m *Manager) changeAccess(ctx context.Context, ref string, change func(store.Sandbox) error) (api.Sandbox, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	// This keeps a removal from beginning meanwhile, and leaving a grant behind.
	s.writing.Lock()
	if r := m.recordOf(s); r.State == api.Deleting || r.State == api.Deleted {
		err = lifecycle.Refusal("change", r.Name, r.State)
	} else {
		err = vaultError("change "+r.Name, change(r))
	}
	s.writing.Unlock()
	if err != nil {
		return api.Sandbox{}, err
	}
	m.accessChanged(s)
	return m.view(ctx, s), nil
}

func (m *Manager) grantAtCreation(s *sandbox, access api.Access) error {
	if len(access.Secrets) == 0 && access.Account == "" {
		return nil
	}
	defer m.rewire(s)
	return m.vault.Grant(s.id, access)
}

// revokeAll is for a sandbox that is being removed.
func (m *Manager) revokeAll(s *sandbox) {
	if len(m.vault.Credentials(s.id)) == 0 {
		return
	}
	secrets, account := m.vault.Granted(s.id)
	m.edit(s, func(r *store.Sandbox) { r.Revoked = api.Access{Secrets: secrets, Account: account} })
	defer m.rewire(s)
	if err := m.vault.Forget(s.id); err != nil {
		slog.Warn("drop a sandbox's grants", "sandbox", m.recordOf(s).Name, "error", err)
	}
}

// tellHolders applies a change to the sandboxes with those ids, and then names them.
func (m *Manager) tellHolders(ids []string) {
	for _, id := range ids {
		if s, err := m.find(id); err == nil {
			m.accessChanged(s)
		}
	}
	m.nameSandboxes(ids)
}

// nameSandboxes replaces ids with names, and sorts them.
func (m *Manager) nameSandboxes(ids []string) {
	for i, id := range ids {
		if s, err := m.find(id); err == nil {
			ids[i] = m.recordOf(s).Name
		}
	}
	slices.Sort(ids)
}

// accessChanged changes the network now, and the guest's environment before its next command.
func (m *Manager) accessChanged(s *sandbox) {
	m.rewire(s)
	s.staleEnv.Store(true)
	m.submit(s, &operation{work: func(op *operation) error {
		if op.current().State == api.Running && s.session != nil {
			op.renewEnv()
		}
		return nil
	}})
}

// renewEnv repeats the set-up of a running guest whose environment is stale. One that does
// not answer is asked again before its next command.
func (op *operation) renewEnv() {
	if !op.sandbox.staleEnv.Load() {
		return
	}
	op.limit(settleTimeout, func() {
		if op.setUp() != nil {
			op.sandbox.staleEnv.Store(true)
		}
	})
}

// vaultError explains a failure of the store. The vault's own refusals need no more.
func vaultError(doing string, err error) error {
	if _, explained := errors.AsType[*api.Error](err); err == nil || explained {
		return err
	}
	return explain(doing, err, "lull doctor")
}
