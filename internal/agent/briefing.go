package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"text/template"

	"lull/api"
	"lull/internal/link"
)

// Facts is what the templates know of a sandbox.
type Facts struct {
	Name            string
	CPUs, MemoryMiB int
	Shared          bool
	Local           []string
	Zone            string
	Sudo            bool
	// Prompts is whether the agent asks before it acts.
	Prompts bool
	Network api.Network
	Secrets []string
	// Skipped says which of the user's files are not carried in, and why.
	Skipped []string
	Env     []string

	// Briefing is the text that tells the agent all this. Render sets it.
	Briefing string
}

// Has reports whether the sandbox's commands get a variable.
func (f Facts) Has(variable string) bool {
	for _, entry := range slices.Backward(f.Env) {
		if value, ok := strings.CutPrefix(entry, variable+"="); ok {
			return value != ""
		}
	}
	return false
}

// BriefingFile always holds Briefing.
func (Facts) BriefingFile() string { return path.Join(link.OwnFolder, briefing) }

// Teller is the command that gives Lull the agent's words.
func (Facts) Teller() string { return link.Teller }

// Hook returns a hook's shell command that runs Teller, and never fails the agent.
func (Facts) Hook(args string) string { return link.Teller + " $PPID " + args + " 2>/dev/null || true" }

const briefing = "briefing.md"

// templates has each agent's own, by its name, and the briefing with them.
var templates = sync.OnceValue(func() map[string]*template.Template {
	all := map[string]*template.Template{}
	for _, a := range All() {
		set := template.New("").Funcs(template.FuncMap{"list": list, "quote": quote})
		all[a.Name] = template.Must(set.ParseFS(embedded, "data/*.tmpl", "data/"+a.Name+"/*.tmpl"))
	}
	return all
})

// list keeps a thousand rules out of a model's context.
func list(items []string) string {
	const most = 40
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", list(items[:most]), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// quote returns a string as JSON, JavaScript and TOML all read it.
func quote(text string) (string, error) {
	data, err := json.Marshal(text)
	return string(data), err
}

// Render returns the files that tell the agent where it is, and set it up for that.
func (a Agent) Render(facts Facts) (files []link.AgentFile, err error) {
	render := func(name string) (string, error) {
		var out strings.Builder
		err := templates()[a.Name].ExecuteTemplate(&out, name+".tmpl", facts)
		return out.String(), err
	}
	if facts.Briefing, err = render(briefing); err != nil {
		return nil, err
	}
	files = []link.AgentFile{{Name: briefing, Text: facts.Briefing}}
	for _, place := range slices.Sorted(maps.Keys(a.Files)) {
		file := a.fileAt(place)
		if file.Text, err = render(a.Files[place]); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// fileAt returns a file that shows at place: in a state folder, or else by a link in the image.
func (a Agent) fileAt(place string) link.AgentFile {
	for _, folder := range a.State {
		if name, ok := strings.CutPrefix(place, folder+"/"); ok {
			return link.AgentFile{State: folder, Name: name}
		}
	}
	return link.AgentFile{Name: strings.TrimPrefix(place, "/")}
}
