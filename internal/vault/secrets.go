package vault

import (
	"cmp"

	"lull/api"
	"lull/internal/provider"
)

var github = record{Use: provider.Use{Hosts: []string{"github.com", "api.github.com", "uploads.github.com"}}, Git: true}

// wellKnown holds the defaults of the names that have any.
var wellKnown = map[string]record{
	"GITHUB_TOKEN":      github,
	"GH_TOKEN":          github,
	"ANTHROPIC_API_KEY": {Use: provider.Anthropic.Key},
	"OPENAI_API_KEY":    {Use: provider.OpenAI.Key},
}

// SetSecret makes a secret or rotates it. Here and below, an answer lists sandboxes by id.
func (v *Vault) SetSecret(name string, req api.SecretRequest) (api.Secret, error) {
	value, err := cleanValue("the value", req.Value)
	if err := cmp.Or(checkVariable(name), err, refuseAssignment(value, []string{name})); err != nil {
		return api.Secret{}, err
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	e := &entry{id: secretID(name), record: wellKnown[name], value: value}
	if old := v.entries[e.id]; old != nil {
		e.record = old.record
	}
	if e.Env = []string{name}; len(req.Hosts) > 0 {
		e.Hosts = req.Hosts
	}
	if req.Git != nil {
		e.Git = *req.Git
	}
	if err := v.put(e); err != nil {
		return api.Secret{}, err
	}
	return v.describeSecret(e), nil
}

// RemoveSecret removes a secret and its grants, and returns it as it was.
func (v *Vault) RemoveSecret(name string) (api.Secret, error) {
	return remove(v, secretID(name), v.describeSecret)
}

// Secrets lists the secrets.
func (v *Vault) Secrets() []api.Secret { return list(v, kindSecret, v.describeSecret) }

func (v *Vault) describeSecret(e *entry) api.Secret {
	return api.Secret{Name: e.id.Name, Hosts: e.Hosts, Git: e.Git, Sandboxes: v.holders(e.id), SetAt: e.SetAt, Problem: e.unreadable}
}
