package vault

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"lull/api"
	"lull/internal/provider"
)

// AddAccount adds an account, or replaces its key or login. Its sandboxes keep it.
func (v *Vault) AddAccount(name string, req api.AccountRequest) (api.Account, error) {
	if err := provider.CheckAccountName(name); err != nil {
		return api.Account{}, err
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	e, take := &entry{id: accountID(name)}, v.takeKey
	if req.Login != "" {
		take = v.takeLogin
	}
	if err := take(e, req); err != nil {
		return api.Account{}, err
	}
	if err := v.put(e); err != nil {
		return api.Account{}, err
	}
	return v.describeAccount(e), nil
}

func (v *Vault) takeKey(e *entry, req api.AccountRequest) (err error) {
	if req.TokenURL != "" || req.ClientID != "" {
		return invalid("a token URL and a client id are for a login, not a key").WithHint("add --login FILE")
	}
	if e.value, err = cleanValue("the key", req.Key); err != nil {
		return err
	}
	if strings.HasPrefix(e.value, "{") {
		return invalid("the key is JSON").WithHint("give a login with --login FILE")
	}
	if e.record, err = v.accountRecord(e.id.Name, req, provider.OfKey(e.value)); err != nil {
		return err
	}
	return refuseAssignment(e.value, e.Env)
}

func (v *Vault) takeLogin(e *entry, req api.AccountRequest) error {
	if req.Key != "" {
		return invalid("an account has a key or a login, not both").WithHint("give only one")
	}
	given, err := provider.ParseLogin(req.Login, v.now())
	if err != nil {
		return err
	}
	access, accessErr := cleanValue("the login's access token", given.Access)
	refresh, refreshErr := cleanValue("the login's refresh token", given.Refresh)
	if err := cmp.Or(accessErr, refreshErr); err != nil {
		return api.AsError(err).WithHint("make a new login, or use --sign-in")
	}
	if e.record, err = v.accountRecord(e.id.Name, req, given.Provider); err != nil {
		return err
	}
	e.PlainEnv = given.Env
	e.login = &login{vault: v, entry: e, tokens: tokens{
		Access: access, Refresh: refresh, Expiry: given.Expiry, Margin: refreshMargin, Origin: fmt.Sprintf("%x", sha256.Sum256([]byte(refresh))),
	}}
	return v.refuseCopy(e)
}

// refuseCopy catches a login that was taken over before. Its refresh token is spent, or
// will be, and an issuer that sees it twice revokes the whole login.
func (v *Vault) refuseCopy(e *entry) error {
	for _, other := range v.entries {
		if other.login == nil {
			continue
		}
		if held := other.login.current(); held.Origin == e.login.tokens.Origin && (other.id != e.id || held.Refresh != e.login.tokens.Refresh) {
			return api.Errorf(api.CodeExists, "the account %s has already taken over this login, and a second copy would sign it out", other.id.Name).
				WithHint("use that account, or make a new login")
		}
	}
	return nil
}

// accountRecord starts from the account's old record, or else its provider's, and applies
// the request. shown is the provider that the key or login itself points to.
func (v *Vault) accountRecord(name string, req api.AccountRequest, shown string) (r record, err error) {
	isLogin, old := req.Login != "", v.entries[accountID(name)]
	wanted := cmp.Or(req.Provider, shown)
	if wanted == "" && old != nil {
		wanted = old.Provider
	}
	var p provider.Provider
	if wanted != "" {
		if p, err = provider.Named(wanted); err != nil {
			return r, err
		} else if shown != "" && shown != p.Name {
			return r, invalid("this is from %s, and must not be sent to %s", shown, p.Name).WithHint("use --provider %s", shown)
		}
	}
	switch {
	case old != nil && old.Provider == p.Name && (old.Issuer != nil) == isLogin:
		r = old.record
	case isLogin:
		r = record{Use: p.Login, Provider: p.Name, Issuer: &p.Issuer}
	default:
		r = record{Use: p.Key, Provider: p.Name}
	}
	if len(req.Hosts) > 0 {
		r.Hosts = req.Hosts
	}
	if len(req.Env) > 0 {
		r.Env = req.Env
	}
	if isLogin {
		r.Issuer = &provider.Issuer{TokenURL: cmp.Or(req.TokenURL, r.Issuer.TokenURL), ClientID: cmp.Or(req.ClientID, r.Issuer.ClientID), JSON: r.Issuer.JSON}
	}
	return r, checkAccount(r)
}

func checkAccount(r record) error {
	switch {
	case r.Issuer == nil && (len(r.Hosts) == 0 || len(r.Env) == 0):
		return invalid("the key does not show whose it is").WithHint("add --provider anthropic or --provider openai; for another, --host and --env")
	case r.Issuer != nil && (len(r.Hosts) == 0 || len(r.Env) == 0 || r.Issuer.TokenURL == "" || r.Issuer.ClientID == ""):
		return invalid("the login does not show whose it is").WithHint("add --provider anthropic or --provider openai; for another, --token-url, --client-id, --host and --env")
	case len(r.Env) > maxVariables:
		return invalid("an account has up to %d variables", maxVariables).WithHint("give fewer --env")
	}
	for _, name := range r.Env {
		if err := checkVariable(name); err != nil {
			return err
		}
	}
	if r.Issuer == nil {
		return nil
	} else if len(r.Issuer.ClientID) > maxURLBytes {
		return invalid("the client id is over %d bytes", maxURLBytes).WithHint("check --client-id")
	}
	return checkTokenURL(r.Issuer.TokenURL)
}

// RemoveAccount removes an account, takes it from its sandboxes, and returns it as it was.
func (v *Vault) RemoveAccount(name string) (api.Account, error) {
	return remove(v, accountID(name), v.describeAccount)
}

// Accounts lists the accounts.
func (v *Vault) Accounts() []api.Account { return list(v, kindAccount, v.describeAccount) }

func (v *Vault) describeAccount(e *entry) api.Account {
	a := api.Account{
		Name: e.id.Name, Provider: e.Provider, Kind: api.AccountKey, Default: e.id.Name == v.defaultAccount,
		Hosts: e.Hosts, Env: e.Env, Sandboxes: v.holders(e.id), SetAt: e.SetAt, Problem: e.unreadable,
	}
	if e.Issuer != nil {
		a.Kind = api.AccountLogin
	}
	if a.Problem == nil && e.login != nil {
		a.Problem = e.login.problem()
	}
	return a
}

// DefaultAccount returns the account that new sandboxes get, or api.NoAccount.
func (v *Vault) DefaultAccount() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return cmp.Or(v.defaultAccount, api.NoAccount)
}

// SetDefaultAccount takes an account or api.NoAccount. Nothing else ever makes a default.
func (v *Vault) SetDefaultAccount(name string) error {
	v.writing.Lock()
	defer v.writing.Unlock()
	if name != api.NoAccount {
		if _, err := v.find(accountID(name)); err != nil {
			return err
		}
	}
	if err := v.store.SetDefaultSecret(accountID(name)); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.defaultAccount = name
	return nil
}
