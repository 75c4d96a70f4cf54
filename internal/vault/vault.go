// Package vault keeps secrets and accounts, and which sandboxes may use them. A value
// leaves it only through a policy.Credential, and no error or log line quotes one.
//
// Vault.writing orders changes, and is held across their I/O. Vault.mu and login.mu,
// taken after it, never are, so a request from a sandbox does not wait for the disk.
package vault

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"lull/api"
	"lull/internal/policy"
	"lull/internal/provider"
	"lull/internal/store"
)

// Store is the part of store.Store that a vault uses.
type Store interface {
	Secrets() ([]store.Secret, error)
	PutSecret(store.Secret) error
	DropSecret(store.SecretID) error
	SetDefaultSecret(store.SecretID) error
	Grants() (map[string][]store.Grant, error)
	PutGrants(sandbox string, grants []store.Grant) error
	DropGrants(sandbox string) error
}

// The kinds of entry, which are also the commands that manage them.
const (
	kindSecret  = "secret"
	kindAccount = "account"
)

func secretID(name string) store.SecretID  { return store.SecretID{Kind: kindSecret, Name: name} }
func accountID(name string) store.SecretID { return store.SecretID{Kind: kindAccount, Name: name} }

// record is the part of an entry that is kept in the clear. Its JSON is part of the store's format.
type record struct {
	provider.Use
	Git      bool             `json:"git,omitempty"`
	Provider string           `json:"provider,omitempty"`
	Issuer   *provider.Issuer `json:"issuer,omitempty"` // set for a login
	PlainEnv []string         `json:"plain_env,omitempty"`
	SetAt    time.Time        `json:"set_at"`
}

// entry is a secret or an account. It never changes: a new one takes its place.
type entry struct {
	id store.SecretID
	record
	rules []policy.Rule

	// One of these is set.
	value      string
	login      *login
	unreadable *api.Error
}

// Vault is one store's secrets and accounts. Sandboxes are known to it by id.
type Vault struct {
	store Store
	key   keyFile
	hold  func() (release func())
	now   func() time.Time

	writing sync.Mutex

	// These are changed with both locks held, and read with either.
	mu             sync.Mutex
	entries        map[store.SecretID]*entry
	grants         map[string][]store.Grant
	defaultAccount string
	closed         bool

	refreshes sync.WaitGroup
}

// Open reads a vault, and writes nothing. An entry that cannot be read stays, with its
// grants, and says why. hold keeps the host up.
func Open(s Store, keyPath string, hold func() (release func())) (*Vault, error) {
	v := &Vault{store: s, key: keyFile(keyPath), hold: hold, now: time.Now, entries: map[store.SecretID]*entry{}}
	rows, err := s.Secrets()
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		e := &entry{id: row.SecretID}
		if err := v.read(e, row); err != nil {
			e.unreadable = api.Errorf(api.CodeInternal, "the %s %s cannot be read: %v", row.Kind, row.Name, err).
				WithHint("put the store's own vault.key back and run lull host stop, or: %s", e.mend())
		}
		if v.entries[e.id] = e; row.Default {
			v.defaultAccount = row.Name
		}
	}
	v.grants, err = s.Grants()
	return v, err
}

func (v *Vault) read(e *entry, row store.Secret) (err error) {
	if err := json.Unmarshal(row.Record, &e.record); err != nil {
		return err
	}
	if e.rules, err = parseHosts(e.Hosts); err != nil {
		return err
	}
	plain, err := v.key.open(e.id, row.Sealed)
	if err != nil {
		return err
	}
	if e.Issuer == nil {
		e.value = string(plain)
		return nil
	}
	e.login = &login{vault: v, entry: e}
	return json.Unmarshal(plain, &e.login.tokens)
}

// write is called with v.writing held.
func (v *Vault) write(e *entry, plain []byte) error {
	sealed, err := v.key.seal(e.id, plain)
	if err != nil {
		return err
	}
	record, _ := json.Marshal(e.record)
	return v.store.PutSecret(store.Secret{SecretID: e.id, Record: record, Sealed: sealed})
}

// put durably adds an entry or replaces its namesake. It is called with v.writing held.
func (v *Vault) put(e *entry) (err error) {
	const maxEntries = 1000
	if v.entries[e.id] == nil && len(v.entries) >= maxEntries {
		return invalid("a store keeps up to %d secrets and accounts", maxEntries).WithHint("lull %s ls, and remove one", e.id.Kind)
	}
	if e.rules, err = parseHosts(e.Hosts); err != nil {
		return err
	}
	e.Hosts, e.SetAt = policy.Texts(e.rules), v.now().UTC()
	plain := []byte(e.value)
	if e.login != nil {
		plain = e.login.current().encode()
	}
	if err := v.write(e, plain); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.entries[e.id] = e
	return nil
}

// remove returns an entry as it was last described.
func remove[View any](v *Vault, id store.SecretID, describe func(*entry) View) (view View, err error) {
	v.writing.Lock()
	defer v.writing.Unlock()
	e, err := v.find(id)
	if err != nil {
		return view, err
	}
	if err := v.store.DropSecret(id); err != nil {
		return view, err
	}
	view = describe(e)
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.entries, id)
	for sandbox, grants := range v.grants {
		v.grants[sandbox] = slices.DeleteFunc(grants, func(g store.Grant) bool { return g.SecretID == id })
	}
	if id == accountID(v.defaultAccount) {
		v.defaultAccount = ""
	}
	return view, nil
}

// list describes the entries of one kind, by name.
func list[View any](v *Vault, kind string, describe func(*entry) View) []View {
	v.writing.Lock()
	defer v.writing.Unlock()
	views := []View{}
	for _, e := range slices.SortedFunc(maps.Values(v.entries), func(a, b *entry) int { return strings.Compare(a.id.Name, b.id.Name) }) {
		if e.id.Kind == kind {
			views = append(views, describe(e))
		}
	}
	return views
}

// find is called with either lock held.
func (v *Vault) find(id store.SecretID) (*entry, error) {
	if e := v.entries[id]; e != nil {
		return e, nil
	}
	check := checkVariable
	if id.Kind == kindAccount {
		check = provider.CheckAccountName
	}
	if err := check(id.Name); err != nil {
		return nil, err
	}
	return nil, api.Errorf(api.CodeNotFound, "there is no %s %s", id.Kind, id.Name).WithHint("lull %s ls", id.Kind)
}

// mend is the command that gives the entry a new value.
func (e *entry) mend() string {
	switch {
	case e.id.Kind == kindSecret:
		return "lull secret set " + e.id.Name
	case e.Issuer == nil:
		return "lull account add " + e.id.Name
	case e.Provider == "":
		return "lull account add " + e.id.Name + " --login FILE"
	}
	return "lull account add " + e.id.Name + " --provider " + e.Provider + " --sign-in"
}

// Close waits for the refreshes in flight, and makes a last try at tokens that could not
// be stored. No refresh starts afterwards.
func (v *Vault) Close() {
	v.writing.Lock()
	v.mu.Lock()
	v.closed = true
	entries := slices.Collect(maps.Values(v.entries))
	v.mu.Unlock()
	v.writing.Unlock()
	v.refreshes.Wait()
	for _, e := range entries {
		if e.login != nil {
			e.login.saveAgain()
		}
	}
}
