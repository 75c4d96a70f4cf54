// Package agent describes the coding agents that Lull has images of. Each is a folder in
// data, and no code knows one from another.
package agent

import (
	"embed"
	"encoding/json"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"lull/api"
	"lull/internal/link"
	"lull/internal/policy"
	"lull/internal/provider"
)

//go:embed data recipe
var embedded embed.FS

// Agent is a folder's agent.json. Beside that are the templates that Files names, and
// perhaps launch.sh, which runs before the agent each time, to set its variables and answer
// its first-run questions.
type Agent struct {
	Name  string `json:"-"`
	About string `json:"about"`

	// Package is installed from npm, with the newest Node of that major version.
	Package string `json:"package"`
	Node    int    `json:"node"`
	// Command is the package's program, and the name of the image's own session.
	Command string `json:"command"`
	// Native is a pattern for the program in the package, if it is not a script for Node.
	Native string `json:"native"`
	// Manner is how it takes a message. Its templates add the hooks that give its words.
	link.Manner
	// User names user 1000, if the base has none.
	User      string `json:"user"`
	MemoryMiB int    `json:"memory_mib"`
	// State lists the folders that hold its logins and history. Each is directly in the home
	// folder, where the user cannot move it while it is mounted.
	State []string `json:"state"`

	// Accounts has, for each provider, the kinds of account that it can use.
	Accounts map[string][]api.AccountKind `json:"accounts"`
	Hosts    []policy.Rule                `json:"hosts"`
	// SignInHosts are open too in a sandbox that has no account.
	SignInHosts []policy.Rule `json:"sign_in_hosts"`

	// Files has the template of each file that Lull keeps up to date. One that is not in a
	// state folder is a link to the state disk.
	Files map[string]string `json:"files"`
	Own   OwnFiles          `json:"own"`
}

// All returns the agents, by name.
var All = sync.OnceValue(func() (all []Agent) {
	files, _ := fs.Glob(embedded, "data/*/agent.json")
	for _, file := range files {
		a := Agent{Name: path.Base(path.Dir(file))}
		decoder := json.NewDecoder(strings.NewReader(text(file)))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&a); err != nil {
			panic(file + ": " + err.Error())
		}
		all = append(all, a)
	}
	return all
})

// text returns an embedded file, or nothing if there is none.
func text(file string) string {
	data, _ := embedded.ReadFile(file)
	return string(data)
}

// Names returns the agents' names.
func Names() (names []string) {
	for _, a := range All() {
		names = append(names, a.Name)
	}
	return names
}

// Named returns an agent, if there is one of that name.
func Named(name string) (Agent, bool) {
	i := slices.IndexFunc(All(), func(a Agent) bool { return a.Name == name })
	if i < 0 {
		return Agent{}, false
	}
	return All()[i], true
}

// OfImage splits an image's name, if it is AGENT or AGENT+BASE.
func OfImage(image string) (a Agent, base string, ok bool) {
	name, base, _ := strings.Cut(image, "+")
	a, ok = Named(name)
	return a, base, ok
}

// Providers returns those that it can use some account of.
func (a Agent) Providers() []string { return slices.Sorted(maps.Keys(a.Accounts)) }

// Fits reports whether it is known to work with an account.
func (a Agent) Fits(account api.Account) bool {
	return slices.Contains(a.Accounts[account.Provider], account.Kind)
}

// SignsInWith reports whether a variable holds a key or a token that it would use.
func (a Agent) SignsInWith(variable string) bool {
	return slices.ContainsFunc(provider.All, func(p provider.Provider) bool {
		return slices.Contains(p.Key.Env, variable) && a.Fits(api.Account{Provider: p.Name, Kind: api.AccountKey}) ||
			slices.Contains(p.Login.Env, variable) && a.Fits(api.Account{Provider: p.Name, Kind: api.AccountLogin})
	})
}
