package vault

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"lull/api"
	"lull/internal/store"
)

// maxGrants bounds a sandbox's environment, and the gateway's work on each request.
const maxGrants = 64

// ForNewSandbox fills in the default account, and checks that Grant would succeed.
func (v *Vault) ForNewSandbox(access api.Access) (api.Access, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	access.Account = cmp.Or(access.Account, v.defaultAccount)
	_, err := v.withAccess(nil, access)
	return access, err
}

// Existing returns access without the secrets and the account that are no longer there.
func (v *Vault) Existing(access api.Access) api.Access {
	v.mu.Lock()
	defer v.mu.Unlock()
	gone := func(id store.SecretID) bool {
		_, err := v.find(id)
		return err != nil
	}
	access.Secrets = slices.DeleteFunc(slices.Clone(access.Secrets), func(name string) bool { return gone(secretID(name)) })
	if gone(accountID(access.Account)) {
		access.Account = ""
	}
	return access
}

// Grant adds secrets to a sandbox's, and changes its account if access names one. What the
// sandbox already has keeps its placeholder.
func (v *Vault) Grant(sandbox string, access api.Access) error {
	return v.changeGrants(sandbox, func(grants []store.Grant) ([]store.Grant, error) { return v.withAccess(grants, access) })
}

func (v *Vault) withAccess(grants []store.Grant, access api.Access) ([]store.Grant, error) {
	var wanted []store.SecretID
	for _, name := range access.Secrets {
		wanted = append(wanted, secretID(name))
	}
	if access.Account != "" {
		grants = slices.DeleteFunc(grants, func(g store.Grant) bool { return g.Kind == kindAccount && g.Name != access.Account })
		if access.Account != api.NoAccount {
			wanted = append(wanted, accountID(access.Account))
		}
	}
	for _, id := range wanted {
		if _, err := v.find(id); err != nil {
			return nil, err
		}
		if !includes(grants, id) {
			grants = append(grants, store.Grant{SecretID: id, Random: "lull_" + strings.ToLower(rand.Text())})
		}
		if len(grants) > maxGrants {
			return nil, invalid("a sandbox can have up to %d secrets, its account included", maxGrants).WithHint("grant fewer, or: lull secret revoke NAME SECRET")
		}
	}
	// The account comes first, so that a secret takes a variable that both name.
	slices.SortFunc(grants, func(a, b store.Grant) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return grants, nil
}

// Revoke takes secrets from a sandbox. Each must exist, so that a misspelling is noticed.
func (v *Vault) Revoke(sandbox string, secrets []string) error {
	return v.changeGrants(sandbox, func(grants []store.Grant) ([]store.Grant, error) {
		for _, name := range secrets {
			if _, err := v.find(secretID(name)); err != nil {
				return nil, err
			}
			grants = slices.DeleteFunc(grants, func(g store.Grant) bool { return g.SecretID == secretID(name) })
		}
		return grants, nil
	})
}

func (v *Vault) changeGrants(sandbox string, change func([]store.Grant) ([]store.Grant, error)) error {
	v.writing.Lock()
	defer v.writing.Unlock()
	grants, err := change(slices.Clone(v.grants[sandbox]))
	if err != nil || slices.Equal(grants, v.grants[sandbox]) {
		return err
	}
	if err := v.store.PutGrants(sandbox, grants); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.grants[sandbox] = grants
	return nil
}

// Forget drops the grants of a sandbox that is being removed, even if that cannot be recorded.
func (v *Vault) Forget(sandbox string) error {
	v.writing.Lock()
	defer v.writing.Unlock()
	v.mu.Lock()
	delete(v.grants, sandbox)
	v.mu.Unlock()
	return v.store.DropGrants(sandbox)
}

// Granted returns the names of a sandbox's secrets, never nil, and of its account.
func (v *Vault) Granted(sandbox string) (secrets []string, account string) {
	secrets = []string{}
	for _, h := range v.holdings(sandbox) {
		if h.id.Kind == kindAccount {
			account = h.id.Name
		} else {
			secrets = append(secrets, h.id.Name)
		}
	}
	return secrets, account
}

// holders is called with either lock held.
func (v *Vault) holders(id store.SecretID) []string {
	sandboxes := []string{}
	for sandbox, grants := range v.grants {
		if includes(grants, id) {
			sandboxes = append(sandboxes, sandbox)
		}
	}
	return sandboxes
}

func includes(grants []store.Grant, id store.SecretID) bool {
	return slices.ContainsFunc(grants, func(g store.Grant) bool { return g.SecretID == id })
}
