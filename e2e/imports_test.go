package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "lull/internal/testkit"
)

// A package may import its own level's subpackages, and those of lower levels.
var levels = [][]string{
	{"cmd", "bench", "soak", "e2e"},
	{"internal/cli", "internal/host"},
	{"client", "internal/server", "internal/launch"},
	{"internal/manager", "internal/engine/enginetest"},
	{"internal/testkit/fixture", "internal/dockerfile", "internal/settings"},
	{"internal/image", "internal/roster", "internal/vault", "internal/engine/gvisor", "internal/engine/vm", "internal/gateway", "internal/ports", "internal/agent"},
	{"internal/engine/keepers"},
	{"internal/engine", "internal/store", "internal/lifecycle", "internal/workspace", "internal/guest", "internal/build", "internal/registries", "internal/project", "internal/checkout"},
	{"internal/policy", "internal/ether", "internal/splice", "internal/provider", "internal/mirror", "internal/transcript", "internal/usage", "internal/hostmemory", "internal/debian"},
	{
		"api", "internal/link", "internal/screen", "internal/tree", "internal/logfile", "internal/fittings", "internal/gitguard", "internal/sshagent", "internal/quiet", "internal/idle", "internal/spelling",
		"internal/home", "internal/units", "internal/cgroup", "internal/durable", "internal/unixsock", "internal/keepalive", "internal/testkit",
	},
}

func levelOf(t *testing.T, pkg string) (level int, entry string) {
	for level, entries := range levels {
		for _, entry := range entries {
			if strings.HasPrefix(pkg+"/", "lull/"+entry+"/") {
				return level, entry
			}
		}
	}
	t.Fatal(pkg, "has no level")
	return 0, ""
}

func goList(args ...string) string {
	cmd := exec.Command("scripts/go", append([]string{"list"}, args...)...)
	cmd.Dir = Root()
	return string(Must(cmd.Output()))
}

func TestImportsPointDown(t *testing.T) {
	for line := range strings.Lines(goList("-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		all := words(line)
		own, ownEntry := levelOf(t, all[0])
		for _, pkg := range slices.DeleteFunc(all[1:], func(pkg string) bool { return !strings.HasPrefix(pkg, "lull/") }) {
			level, entry := levelOf(t, pkg)
			if level <= own && entry != ownEntry || strings.HasPrefix(entry, "internal/engine/") && ownEntry == "internal/manager" {
				t.Errorf("%s imports %s", words(line)[0], pkg)
			}
		}
	}
}

// Each of these starts on a path that users wait for.
func TestProgramsStayLean(t *testing.T) {
	for program, heavy := range map[string]string{
		"lull":        "gvisor.dev modernc.org /huma /buildkit /go-containerregistry lull/internal/manager",
		"lull-guest":  "gvisor.dev net/http lull/api",
		"lull-host":   "gvisor.dev/gvisor/pkg/sentry gvisor.dev/gvisor/runsc",
		"lull-keeper": "modernc.org gvisor.dev/gvisor/runsc/boot",
	} {
		deps := goList("-deps", "./cmd/"+program)
		for _, pkg := range words(heavy) {
			if strings.Contains(deps, pkg) {
				t.Errorf("%s links %s", program, pkg)
			}
		}
	}
}
