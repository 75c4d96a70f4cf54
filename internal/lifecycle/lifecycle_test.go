package lifecycle

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

var verbs = []api.Verb{api.Start, api.Pause, api.Resume, api.Sleep, api.Hibernate, api.Wake, api.Stop, api.Restart, api.Reset, api.Rebuild, api.Remove}

// after is what each action leaves of a sandbox.
func after(action Action, f Facts) Facts {
	switch action {
	case Boot, Thaw, Restore, Reboot:
		return Facts{Alive: true}
	case Save:
		return Facts{Alive: f.Alive, Saved: f.Alive}
	case SaveAndKill:
		return Facts{Saved: f.Alive}
	case Kill:
		return Facts{Saved: f.Saved}
	case Shutdown, ReplaceDisk, DestroyFiles:
		return Facts{}
	}
	return f
}

func TestAnyRunOfVerbsKeepsTheStateTrueAndTheProgramsSafe(t *testing.T) {
	used := map[string]bool{}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		for state, facts := off[random.IntN(len(off))], (Facts{}); state != api.Deleted; {
			verb := verbs[random.IntN(len(verbs))]
			rule, ok := Plan(verb, state)
			Equal(t, slices.Contains(Actions(state), verb), ok && rule.Action != Nothing)
			if !ok {
				hinted := api.Verb(strings.Fields(Refusal(verb, "box", state).Hint)[1])
				wayBack, _ := Plan(hinted, state)
				Equal(t, wayBack.To == api.Running || state == api.Running, true)
				continue
			}
			Equal(t, InFlight(rule.Via), rule.Action != Nothing)
			if Live(state) && !slices.Contains([]api.Verb{api.Stop, api.Restart, api.Reset, api.Rebuild, api.Remove}, verb) {
				Equal(t, Live(rule.To) && rule.Action != Boot, true)
			}
			used[fmt.Sprint(rule)] = true
			state, facts = rule.To, after(rule.Action, facts)
			Equal(t, Settle(state, state, facts), state)
			if again, ok := Plan(verb, state); verb != api.Restart && verb != api.Reset && verb != api.Rebuild {
				Equal(t, ok && again.Action == Nothing, true)
			}
		}
	}
	for _, rule := range Table {
		Equal(t, used[fmt.Sprint(rule)], true)
	}
}

func TestEveryStateSettlesOnTheFacts(t *testing.T) {
	for _, state := range slices.Concat(live, off, slices.Collect(maps.Keys(Deadlines))) {
		for _, origin := range Resting {
			for _, facts := range []Facts{{}, {Alive: true}, {Saved: true}, {Alive: true, Saved: true}} {
				settled := Settle(state, origin, facts)
				Equal(t, InFlight(settled), false)
				Equal(t, Facts{Alive: Live(settled) && settled != api.Hibernated, Saved: settled == api.Asleep || settled == api.Hibernated}, facts)
			}
		}
		Equal(t, slices.Contains(Actions(state), api.Remove), true)
	}
}

func TestTheDocsShowThisTable(t *testing.T) {
	docs := string(Must(os.ReadFile(filepath.Join(Root(), "docs", "lifecycle.md"))))
	table := "| verb | from | through | to | work |\n|---|---|---|---|---|\n"
	for _, r := range Table {
		table += fmt.Sprintf("| `%s` | %s | %s | %s | %s |\n", r.Verb, strings.ReplaceAll(strings.Trim(fmt.Sprint(r.From), "[]"), " ", ", "), r.Via, r.To, r.Action)
	}
	if !strings.Contains(docs, table+"\n") {
		t.Errorf("docs/lifecycle.md should hold:\n%s", table)
	}
	for state, deadline := range Deadlines {
		Contains(t, docs, fmt.Sprintf("| `%s` | %.0f min |", state, deadline.Minutes()))
	}
}
