package agent

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"lull/internal/gitguard"
	"lull/internal/link"
)

var gitEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ")

// GitIdentity returns a file of git settings with the name and e-mail in the user's global ones.
// An agent image's system settings include it, so any that are made inside override it.
func (h Host) GitIdentity() link.AgentFile {
	files := []string{filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config"), "git/config"), "~/.gitconfig"}
	if only := os.Getenv("GIT_CONFIG_GLOBAL"); only != "" {
		files = []string{only}
	}
	user := map[string]string{}
	for _, file := range files {
		maps.Copy(user, h.gitUser(inHome(file), 0))
	}
	text := "# Written by Lull at each start and wake. `git config --global` overrides it.\n[user]\n"
	for _, key := range []string{"name", "email"} {
		if user[key] != "" {
			text += fmt.Sprintf("\t%s = \"%s\"\n", key, gitEscapes.Replace(user[key]))
		}
	}
	return link.AgentFile{Name: "gitconfig", Text: text}
}

// gitUser returns the user section of a file, and of those that it always includes.
func (h Host) gitUser(file string, depth int) map[string]string {
	const maxDepth = 4
	real, info, err := h.find(file)
	if err != nil || depth > maxDepth {
		return nil
	}
	data, _ := readSmall(real, info, maxCarriedBytes)
	user := map[string]string{}
	for key, value := range gitguard.Settings(data) {
		if name, ok := strings.CutPrefix(key, "user."); ok {
			user[name] = value
		} else if key == "include.path" {
			if value = inHome(value); !filepath.IsAbs(value) {
				value = filepath.Dir(file) + "/" + value
			}
			maps.Copy(user, h.gitUser(value, depth+1))
		}
	}
	return user
}
