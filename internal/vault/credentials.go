package vault

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"lull/internal/policy"
	"lull/internal/store"
)

// holding is an entry as one sandbox had it at one moment.
type holding struct {
	*entry
	sandbox string
	grant   store.Grant
}

func (h holding) placeholder() string { return h.Prefix + h.grant.Random }

func (v *Vault) holdings(sandbox string) (all []holding) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, g := range v.grants[sandbox] {
		if e := v.entries[g.SecretID]; e != nil {
			all = append(all, holding{e, sandbox, g})
		}
	}
	return all
}

// latest returns the entry that now stands behind a holding. It fails once the grant has
// gone or the hosts have changed, so a credential that is out of date gives nothing away.
func (v *Vault) latest(h holding) (*entry, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e := v.entries[h.id]
	switch {
	case e == nil || !slices.Contains(v.grants[h.sandbox], h.grant):
		return nil, fmt.Errorf("this sandbox no longer has the %s %s", h.id.Kind, h.id.Name)
	case !slices.Equal(e.rules, h.rules):
		return nil, fmt.Errorf("the hosts of the %s %s have just changed; try again", h.id.Kind, h.id.Name)
	case e.unreadable != nil:
		// The cause names the host's files.
		return nil, fmt.Errorf("the host cannot read the %s %s; there, run: lull %[1]s ls", h.id.Kind, h.id.Name)
	}
	return e, nil
}

// Credentials returns what a sandbox may use, from memory. Each follows its secret's rotations.
func (v *Vault) Credentials(sandbox string) (all []policy.Credential) {
	for _, h := range v.holdings(sandbox) {
		all = append(all, policy.Credential{
			Name: h.id.Name, Placeholder: h.placeholder(), Hosts: h.rules,
			Value: func(ctx context.Context) (string, error) { return v.valueOf(ctx, h) },
			Rejected: func(value string) {
				if e, err := v.latest(h); err == nil && e.login != nil {
					e.login.reject(value)
				}
			},
		})
	}
	return all
}

func (v *Vault) valueOf(ctx context.Context, h holding) (string, error) {
	e, err := v.latest(h)
	if err != nil {
		return "", err
	} else if e.login == nil {
		return e.value, nil
	}
	token, err := e.login.token(ctx)
	// The grant may have gone during a refresh.
	if _, gone := v.latest(h); gone != nil {
		return "", gone
	}
	return token, err
}

// AccountHosts returns the hosts of a sandbox's account.
func (v *Vault) AccountHosts(sandbox string) []policy.Rule {
	for _, h := range v.holdings(sandbox) {
		if h.id.Kind == kindAccount {
			return slices.Clone(h.rules)
		}
	}
	return nil
}

// Env returns the variables that give a sandbox its placeholders.
func (v *Vault) Env(sandbox string) (env []string) {
	helpers := 0
	for _, h := range v.holdings(sandbox) {
		env = append(env, h.PlainEnv...)
		for _, name := range h.Env {
			env = append(env, name+"="+h.placeholder())
		}
		if !h.Git {
			continue
		}
		for _, host := range h.rules {
			env = append(env, gitHelper(helpers, host, h.placeholder())...)
			helpers++
		}
	}
	if helpers > 0 {
		env = append(env, fmt.Sprint("GIT_CONFIG_COUNT=", helpers))
	}
	return env
}

// gitHelper is git's nth setting, by which it answers one host's call for a password.
func gitHelper(n int, host policy.Rule, placeholder string) []string {
	site := strings.TrimSuffix(fmt.Sprintf("https://%s:%d", host.Name(), host.Port()), ":443")
	return []string{
		fmt.Sprintf("GIT_CONFIG_KEY_%d=credential.%s.helper", n, site),
		fmt.Sprintf(`GIT_CONFIG_VALUE_%d=!f() { test "$1" != get || printf 'username=x-access-token\npassword=%s\n'; }; f`, n, placeholder),
	}
}
