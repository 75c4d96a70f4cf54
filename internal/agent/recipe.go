package agent

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"lull/api"
	"lull/internal/link"
	"lull/internal/store"
)

// Dockerfile installs any agent on any base, given Args.
func Dockerfile() string { return text("recipe/Dockerfile") }

// Args returns Dockerfile's arguments for one build, on base with the help of lab. With them the
// step cache never serves the agent, and serves Node until the month ends.
func (a Agent) Args(lab, base string, now time.Time) map[string]string {
	args := a.fixedArgs()
	maps.Copy(args, map[string]string{"LULL_LAB": lab, "LULL_BASE": base, "LULL_MONTH": now.UTC().Format("2006-01"), "LULL_ATTEMPT": rand.Text()})
	if args["LULL_WITH_NODE"] = "base-with-node"; base == lab {
		args["LULL_WITH_NODE"] = "lab-with-node"
	}
	return args
}

func (a Agent) fixedArgs() map[string]string {
	links := slices.DeleteFunc(slices.Sorted(maps.Keys(a.Files)), func(file string) bool { return !path.IsAbs(file) })
	return map[string]string{
		"LULL_FETCH_NODE": text("recipe/fetch-node.py"), "LULL_NODE": strconv.Itoa(a.Node),
		"LULL_ADD_TOOLS": text("recipe/add-tools.sh"),
		"LULL_ADD_USER":  text("recipe/add-user.sh"), "LULL_USER": a.User,
		"LULL_ADD_AGENT": text("recipe/add-agent.sh"), "LULL_QUICK_NPM": text("recipe/quick-npm.js"),
		"LULL_PACKAGE": a.Package, "LULL_COMMAND": a.Command, "LULL_NATIVE": a.Native,
		"LULL_LAUNCH": text(path.Join("data", a.Name, "launch.sh")), "LULL_LINKS": strings.Join(links, " "), "LULL_KEPT": link.OwnFolder,
	}
}

// Recipe is a hash of all that Lull decides of an image.
func (a Agent) Recipe() string {
	data, _ := json.Marshal([]any{Dockerfile(), a.fixedArgs(), a.State})
	return fmt.Sprintf("%.8x", sha256.Sum256(data))
}

// Record returns what a build says of the agent, but for its base.
func (a Agent) Record() *store.Agent {
	session := api.ProcessRequest{Name: a.Command, Argv: []string{"/usr/local/bin/" + a.Command}}
	return &store.Agent{Name: a.Name, Session: session, State: a.State, Recipe: a.Recipe()}
}

// unfit is the refusal of a base.
func (a Agent) unfit(base, why string) error {
	return api.Errorf(api.CodeInvalid, "%s cannot be installed on %s: %s", a.Name, base, why).
		WithHint("use a --base that has sh, and either bash, git and sudo or a package manager; or leave --base out")
}

// Explain turns a failure of Dockerfile, which the user never saw, into one that they can act on.
func (a Agent) Explain(base string, err error) error {
	if _, why, found := strings.Cut(err.Error(), "\n  unfit: "); found {
		return a.unfit(base, why)
	} else if _, said, _ := strings.Cut(err.Error(), "\n  lull: "); strings.Contains(said, "/bin/sh") {
		// That is the guest's word that it could not start the step.
		return a.unfit(base, "it has no /bin/sh, and an agent works by running commands")
	}
	switch failure := api.AsError(err); {
	case failure.Code != api.CodeRefused:
		return err
	case strings.Contains(failure.Hint, "--allow"):
		return failure.WithHint("if its packages come from there: lull config set network.registries HOST,...")
	default:
		return failure.WithHint("check that `npm view %s` works on the host, and run the command again", a.Package)
	}
}
