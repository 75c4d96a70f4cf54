// Package provider describes the companies whose models agents use, and reads their
// programs' login files. It does no I/O.
package provider

import (
	"regexp"
	"strings"
	"sync"

	"lull/api"
)

// Use is how a key or a token is used in a sandbox. Its JSON is part of the store's format.
type Use struct {
	// Hosts get the value.
	Hosts []string `json:"hosts"`
	// Env names the variables that hold the placeholder.
	Env []string `json:"env"`
	// Prefix starts the placeholder, for programs that tell kinds of key apart by it.
	Prefix string `json:"prefix,omitempty"`
}

// Issuer is where a login is refreshed. Its JSON is part of the store's format.
type Issuer struct {
	TokenURL string `json:"token_url"`
	ClientID string `json:"client_id"`
	// JSON means that it takes JSON, and not the form that OAuth prescribes.
	JSON bool `json:"json,omitempty"`
}

// Program is a provider's own command-line program.
type Program struct {
	// SignIn is its command that makes a login.
	SignIn []string
	// FolderVariables each move the folder that holds LoginFile, from Folder in the home folder.
	FolderVariables   []string
	Folder, LoginFile string
	// Package is its name for npm.
	Package string
}

// Provider is all that Lull knows of one.
type Provider struct {
	Name       string
	Key, Login Use
	// KeyMarks are the starts of keys that no other provider has.
	KeyMarks []string
	Issuer   Issuer
	Program  Program
}

// The providers that are built in.
var (
	Anthropic = Provider{
		Name:     "anthropic",
		Key:      Use{Hosts: []string{"api.anthropic.com"}, Env: []string{"ANTHROPIC_API_KEY"}, Prefix: "sk-ant-api03-"},
		Login:    Use{Hosts: []string{"api.anthropic.com"}, Env: []string{"CLAUDE_CODE_OAUTH_TOKEN"}, Prefix: "sk-ant-oat01-"},
		KeyMarks: []string{"sk-ant-"},
		Issuer:   Issuer{TokenURL: "https://platform.claude.com/v1/oauth/token", ClientID: "9d1c250a-e61b-44d9-88ed-5944d1962f5e", JSON: true},
		Program: Program{
			SignIn:          []string{"claude", "auth", "login"},
			FolderVariables: []string{"CLAUDE_CONFIG_DIR", "CLAUDE_SECURESTORAGE_CONFIG_DIR"},
			Folder:          ".claude", LoginFile: ".credentials.json", Package: "@anthropic-ai/claude-code",
		},
	}
	OpenAI = Provider{
		Name: "openai",
		Key:  Use{Hosts: []string{"api.openai.com"}, Env: []string{"OPENAI_API_KEY", "CODEX_API_KEY"}, Prefix: "sk-"},
		// Codex reads a ChatGPT token from no variable of its own: CODEX_ACCESS_TOKEN is for
		// other kinds of token. Its configuration has to name this one.
		Login:    Use{Hosts: []string{"chatgpt.com"}, Env: []string{"CHATGPT_ACCESS_TOKEN"}},
		KeyMarks: []string{"sk-proj-", "sk-svcacct-"},
		Issuer:   Issuer{TokenURL: "https://auth.openai.com/oauth/token", ClientID: "app_EMoamEEZ73f0CkXaXp7hrann", JSON: true},
		Program: Program{
			SignIn:          []string{"codex", "login", "-c", `cli_auth_credentials_store="file"`},
			FolderVariables: []string{"CODEX_HOME"},
			Folder:          ".codex", LoginFile: "auth.json", Package: "@openai/codex",
		},
	}
	All = []Provider{Anthropic, OpenAI}
)

// Named returns a provider by its name, in any letter case.
func Named(name string) (Provider, error) {
	var names []string
	for _, p := range All {
		if strings.EqualFold(strings.TrimSpace(name), p.Name) {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return Provider{}, api.Errorf(api.CodeInvalid, "the provider must be %s", strings.Join(names, " or ")).WithHint("add --provider %s", names[0])
}

// OfKey returns the name of the provider that a key is from, if the key shows it.
func OfKey(key string) string {
	for _, p := range All {
		for _, mark := range p.KeyMarks {
			if strings.HasPrefix(key, mark) {
				return p.Name
			}
		}
	}
	return ""
}

// accountName is compiled when it is needed, since every command would pay for it.
var accountName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,39}$`) })

// CheckAccountName does not quote a name that it refuses, which may be a misplaced key.
func CheckAccountName(name string) error {
	if !accountName().MatchString(name) || name == api.NoAccount {
		return api.Errorf(api.CodeInvalid, "an account's name is 1 to 40 of a-z, 0-9 and -, not starting with -, and is not %s", api.NoAccount).WithHint("lull account ls")
	}
	return nil
}
