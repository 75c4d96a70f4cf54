package api

import "time"

// NoAccount stands where an account's name could, and means none.
const NoAccount = "none"

// Access is the secrets and the account that a sandbox is given.
type Access struct {
	Secrets []string `json:"secrets,omitempty"`
	Account string   `json:"account,omitempty" doc:"An account, or none. A new sandbox has the default account if this is left out."`
}

// Secret is all that can be read of a secret. No call returns a value.
type Secret struct {
	Name      string    `json:"name" doc:"The variable that holds its placeholder inside."`
	Hosts     []string  `json:"hosts" doc:"The only hosts that get the value."`
	Git       bool      `json:"git" doc:"Whether git inside signs in to those hosts with it."`
	Sandboxes []string  `json:"sandboxes" doc:"The names of those that have it."`
	SetAt     time.Time `json:"set_at"`
	Problem   *Error    `json:"problem,omitempty" doc:"Why it cannot be used."`
}

// SecretRequest makes a secret, or rotates it. A rotation keeps what is left out.
type SecretRequest struct {
	Value string   `json:"value" writeOnly:"true"`
	Hosts []string `json:"hosts,omitempty" doc:"NAME, *.NAME or host, at port 443 unless :PORT follows. Well-known secrets have defaults."`
	Git   *bool    `json:"git,omitempty"`
}

// AccountKind is how an account signs in.
type AccountKind string

// The kinds of account.
const (
	AccountKey   AccountKind = "api_key"
	AccountLogin AccountKind = "login"
)

// Account is all that can be read of an account with a model's provider.
type Account struct {
	Name      string      `json:"name"`
	Provider  string      `json:"provider" doc:"Empty for one that is not built in."`
	Kind      AccountKind `json:"kind" enum:"api_key,login"`
	Default   bool        `json:"default" doc:"Whether new sandboxes get it."`
	Hosts     []string    `json:"hosts" doc:"The only hosts that get its key or token."`
	Env       []string    `json:"env" doc:"The variables that hold its placeholder inside."`
	Sandboxes []string    `json:"sandboxes" doc:"The names of those that use it."`
	SetAt     time.Time   `json:"set_at"`
	Problem   *Error      `json:"problem,omitempty" doc:"Why it cannot be used, or was not refreshed."`
}

// AccountRequest adds an account, or replaces its key or login. It has one of Key and Login.
type AccountRequest struct {
	Provider string   `json:"provider,omitempty" doc:"anthropic or openai. By default, the one that the key or login shows, or that the account had."`
	Key      string   `json:"key,omitempty" writeOnly:"true" doc:"An API key."`
	Login    string   `json:"login,omitempty" writeOnly:"true" doc:"The text of a login file. Nothing else may go on using that login."`
	TokenURL string   `json:"token_url,omitempty" doc:"Where a login is refreshed, in place of the provider's."`
	ClientID string   `json:"client_id,omitempty"`
	Hosts    []string `json:"hosts,omitempty" doc:"In place of the provider's."`
	Env      []string `json:"env,omitempty" doc:"The variables for its placeholder, in place of the provider's."`
}

// AccountChoice names an account.
type AccountChoice struct {
	Account string `json:"account" minLength:"1" doc:"An account, or none."`
}

// SecretNames lists secrets to grant or revoke.
type SecretNames struct {
	Secrets []string `json:"secrets" minItems:"1"`
}
