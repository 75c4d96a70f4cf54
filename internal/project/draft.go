package project

import (
	"strconv"
	"strings"

	"lull/api"
)

// Key is one that `lull init` can write.
type Key struct {
	Name, About string
	Kind        Kind
	// example, if there is one, is written as a comment when the key has no value.
	example string
}

// Kind is the form of a key's value.
type Kind int

// The kinds.
const (
	Single Kind = iota
	List
	Switch
)

// Keys lists them, in the order in which they are written.
var Keys = []Key{
	{"name", "the sandbox's name (default: the folder's)", Single, ""},
	{"agent", "claude-code, pi or codex", Single, ""},
	{"base", "the image that the agent is installed on", Single, ""},
	{"image", "the image to start from", Single, ""},
	{"dockerfile", "build the image from this file", Single, ""},
	{"cpus", "the most CPUs that it may use", Single, "2"},
	{"memory", "the most memory that it may use", Single, "4G"},
	{"disk", "the size of its disk", Single, ""},
	{"idle", "how long it may idle before it dozes, or never", Single, ""},
	{"network", "none, locked, standard or open", Single, "standard"},
	{"allow", "what else it may reach", List, "[docs.example.com]"},
	{"deny", "what it may not reach", List, ""},
	{"ports", "its servers, as [[ADDR:]PORT:]GUEST", List, "[3000]"},
	{"account", "its account, or none", Single, ""},
	{"secrets", "what it may use and never see", List, "[GITHUB_TOKEN]"},
	{"ssh_agent", "let it sign with your SSH agent", Switch, ""},
	{"isolated", "do not share this folder", Switch, ""},
	{"local", "subfolders to keep on its own disk", List, "[node_modules]"},
	{"allow_git_hooks", "let it write hooks that your git runs", Switch, ""},
	{"env", "NAME=VALUE, for every command", List, ""},
}

// Draft returns the text of a first file with those values, and what that says. spareDockerfile
// is one that the folder has, to be mentioned and not used.
func Draft(values map[string][]string, spareDockerfile string) ([]byte, api.ProjectSpec, error) {
	var text strings.Builder
	line := func(setting, comment string) {
		text.WriteString(setting + strings.Repeat(" ", max(2, 32-len(setting))) + "# " + comment + "\n")
	}
	text.WriteString("# `lull up` makes this folder's sandbox from this file, and applies later changes.\n" +
		"# The sandbox can edit it too, so `lull up` asks before it widens any access.\n\n")
	for _, key := range Keys {
		var items []string
		for _, value := range values[key.Name] {
			items = append(items, quote(value))
		}
		switch value := strings.Join(items, ", "); {
		case len(items) > 0 && key.Kind == List:
			line(key.Name+": ["+value+"]", key.About)
		case len(items) > 0:
			line(key.Name+": "+value, key.About)
		case key.Name == "dockerfile" && spareDockerfile != "":
			line("# dockerfile: "+spareDockerfile, "to build from this folder's own, in place of image or base")
		case key.example != "":
			line("# "+key.Name+": "+key.example, key.About)
		}
	}
	line("# processes:", "started by `lull up`; sessions are the same, with a terminal")
	text.WriteString("#   web: npm run dev\n")
	f, err := Parse("", []byte(text.String()))
	return []byte(text.String()), f.ProjectSpec, err
}

func quote(value string) string {
	if _, err := parseToken(value, "./-"); err == nil && !strings.EqualFold(value, "null") {
		return value
	}
	return strconv.Quote(value)
}
