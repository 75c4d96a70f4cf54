package agent

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"lull/api"
	"lull/internal/link"
	"lull/internal/provider"
	. "lull/internal/testkit"
)

func TestEachAgentsDataIsSound(t *testing.T) {
	for _, a := range All() {
		for _, host := range slices.Concat(a.Hosts, a.SignInHosts) {
			Equal(t, fmt.Sprint(host.Exact() && host.Name() != api.HostName, host.Port()), "true 443")
		}
		for _, folder := range a.State {
			Equal(t, path.Dir(folder), "~")
		}
		for _, name := range a.Providers() {
			Must(provider.Named(name))
		}
		Equal(t, a.fileAt(a.Own.Folder+"/x").State != "", true)
		Equal(t, slices.ContainsFunc(a.Own.Carried, isForCredentials), false)
		for _, prompts := range []bool{false, true} {
			files := Must(a.Render(Facts{Name: "demo", Prompts: prompts}))
			told := slices.DeleteFunc(slices.Clone(files[1:]), func(f link.AgentFile) bool { return !strings.Contains(f.Text, Facts{}.BriefingFile()) })
			Equal(t, len(told), 1)
			for _, file := range files {
				Equal(t, path.Ext(file.Name) != ".json" || json.Valid([]byte(file.Text)), true)
			}
		}
	}
}

func TestTheRecipeChangesWithTheDataAndNotWithABuild(t *testing.T) {
	a := All()[0]
	first, second := a.Args("lab", "lab", time.Now()), a.Args("lab", "lab", time.Now())
	Equal(t, first["LULL_ATTEMPT"] == second["LULL_ATTEMPT"], false)
	recipe := a.Recipe()
	Equal(t, a.Record().Recipe, recipe)
	a.Node++
	Equal(t, a.Recipe() == recipe, false)
}

func TestALongListOfRulesIsCut(t *testing.T) {
	network := api.Network{Mode: api.NetworkLocked, Allow: slices.Repeat([]string{"a.test"}, 1000)}
	Contains(t, Must(All()[0].Render(Facts{Network: network}))[0].Text, "a.test and 960 more")
}
