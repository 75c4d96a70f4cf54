package project

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"lull/api"
	"lull/internal/policy"
	. "lull/internal/testkit"
)

var usual = Defaults{
	State:  State{CPUs: 2, MemoryMiB: 1024, Idle: "10m", Network: api.NetworkStandard, Access: api.Access{Account: "usual"}},
	Images: []string{"lab", "pi"}, Sudo: true, Exposed: true,
}

// model is a sandbox that takes a plan's requests, with the host's own code for its rules.
type model struct {
	t *testing.T
	State
	rules  policy.Rules
	record api.Project
}

func newModel(t *testing.T) *model { return &model{t: t, State: usual.State} }

func (m *model) changeRules(change api.NetworkChange) {
	m.rules = Must(m.rules.With(Must(policy.ParseChange(change))))
	m.Allow, m.Deny = policy.Texts(m.rules.Allow), policy.Texts(m.rules.Deny)
}

func (m *model) addPort(text string) {
	p := portOf(text)
	if p.HostPort == 0 {
		p.HostPort = 40000 + p.GuestPort
	}
	if !slices.ContainsFunc(m.Ports, func(had string) bool { return portOf(had).HostPort == p.HostPort }) {
		m.Ports = append(slices.Clone(m.Ports), portText(p))
	}
}

func take[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// up applies a file, and returns the changes, each marked with + if it widens.
func (m *model) up(text string) (listed []string) {
	file := specOf(m.t, text)
	plan := usual.Update(m.record, file, m.State)
	for _, c := range usual.Changes(plan) {
		listed = append(listed, map[bool]string{true: "+"}[c.Widens]+c.Text)
	}
	m.changeRules(plan.NetworkChange())
	set := plan.SetRequest()
	take(&m.Name, set.Name)
	take(&m.CPUs, set.CPUs)
	take(&m.MemoryMiB, set.MemoryMiB)
	take(&m.DiskMiB, set.DiskMiB)
	take(&m.Idle, set.Idle)
	take(&m.Network, set.Network)
	take(&m.SSHAgent, set.SSHAgent)
	take(&m.Local, set.Local)
	revoke, grant := plan.Secrets()
	m.Secrets, m.Account, m.Env = append(without(m.Secrets, revoke), grant...), plan.Want.Account, plan.Want.Env
	remove, add := plan.Ports()
	m.Ports = slices.DeleteFunc(slices.Clone(m.Ports), func(had string) bool { return slices.Contains(remove, portOf(had).HostPort) })
	for _, port := range add {
		m.addPort(port)
	}
	m.record = api.Project{Applied: file, Owned: plan.Owned}
	return listed
}

func TestChangesBetweenTwoFiles(t *testing.T) {
	for _, c := range [][3]string{
		{"", "network: open", "+network: open, from standard"},
		{"network: locked", "", "+network: standard, from locked"},
		{"network: open", "network: none", "network: none, from open"},
		{"allow: a.com", "allow: b.com", "+network: allow b.com|network: no longer allow a.com"},
		{"deny: a.com", "deny: b.com", "network: deny b.com|+network: no longer deny a.com"},
		{"allow: a.com", "allow: a.com\ndeny: '*'", "+network: allow a.com|network: deny *"},
		{"ports: 80", "ports: 0.0.0.0:80:80", "port: close 127.0.0.1:40080:80|+port: open 0.0.0.0:80:80, NOT on loopback: other machines can reach it"},
		{"account: none", "", "+account: usual, from none"},
		{"", "account: none", "account: none, from usual"},
		{"secrets: A", "secrets: B", "+secret: grant B|secret: revoke A"},
		{"cpus: 1\nmemory: 2G", "", "cpus: 2, from 1|memory: 1 GiB, from 2 GiB"},
		{"", "cpus: 9\nmemory: 5G", "+cpus: 9, from 2|+memory: 5 GiB, from 1 GiB"},
		{"disk: 1G\nidle: 1h", "disk: 5G\nidle: never", "+disk: 5 GiB|idle: never, from 1h"},
		{"", "disk: 1G\nidle: 1m", "disk: 1 GiB|idle: 1m, from 10m"},
		{"disk: 1G", "", "+disk: no limit"},
		{"name: a", "name: b", "+name: b, from a"},
		{"name: a", "", ""},
		{"ssh_agent: true\nlocal: a", "", "ssh_agent: off|+local: share a, which was hidden from it"},
		{"env: {A: 1, B: 1}", "env: {A: 2}", "env: set A|env: unset B"},
		{"processes: {a: x}", "processes: {a: {command: x, keep_awake: true, user: root}}", "keep_awake: it never dozes while a runs"},
	} {
		m := newModel(t)
		m.up(c[0])
		Equal(t, strings.Join(m.up(c[1]), "|"), c[2])
	}
}

func keysOf(changes []Change) string {
	var keys []string
	for _, c := range Widenings(changes) {
		keys = append(keys, c.Key)
	}
	return strings.Join(keys, "|")
}

func TestANewSandboxIsHeldToTheDefaults(t *testing.T) {
	for text, widens := range map[string]string{
		"": "", "agent: pi\nname: a\naccount: usual\nnetwork: standard\ncpus: 2": "", "isolated: true\ndeny: a.com\nprocesses: {a: x}": "",
		"image: pi+example.com/a": "image",
		whole:                     "image|allow *.example.com:443|allow host:5432|ports 0.0.0.0:22:22|ports 127.0.0.1:8080:80|ports 3000|account|secrets GITHUB_TOKEN|ssh_agent|allow_git_hooks",
	} {
		Equal(t, keysOf(usual.Changes(usual.Create(specOf(t, text)))), widens)
	}
	unseen := usual
	unseen.Exposed = false
	Equal(t, keysOf(unseen.Changes(unseen.Create(specOf(t, "image: python:3.12")))), "")
	noSudo := usual
	noSudo.Sudo = false
	Equal(t, keysOf(noSudo.Changes(noSudo.Create(specOf(t, "env: [A=1]\nprocesses: {a: x, b: {command: x, user: root}}")))), "env A|user b")

	before := usual.Create(specOf(t, "isolated: true\nnetwork: locked\ndeny: a.com\ncpus: 1")).Want
	Equal(t, keysOf(Beyond(before, usual.Create(api.ProjectSpec{}).Want)), "network|deny a.com|isolated")
}

func TestAnAgentThatDropsItsAccountGainsHosts(t *testing.T) {
	agent := usual
	agent.SignsIn = true
	Equal(t, keysOf(agent.Changes(agent.Update(api.Project{}, specOf(t, "account: none"), agent.State))), "sign_in")
}

func TestWhatWasDoneByHandStands(t *testing.T) {
	m := newModel(t)
	m.up("allow: a.com\nports: 80\nnetwork: open")
	m.changeRules(api.NetworkChange{Allow: []string{"mine.com"}, Deny: []string{"a.com"}})
	m.addPort("127.0.0.1:9000:80")
	m.Secrets, m.Network = []string{"MINE"}, api.NetworkLocked
	Equal(t, len(m.up("allow: a.com\nports: 80\nnetwork: open")), 0)
	// To name something and then drop it does not make it the file's.
	Equal(t, len(m.up("allow: mine.com\ndeny: a.com\nports: 80\nsecrets: MINE")), 0)
	Equal(t, strings.Join(m.up(""), "|"), "port: close 127.0.0.1:40080:80")
	Equal(t, fmt.Sprint(m.Allow, m.Deny, m.Ports, m.Secrets, m.Network), "[mine.com] [a.com] [127.0.0.1:9000:80] [MINE]locked")
}

func TestAnApplyThatWasCutShortKeepsItsClaims(t *testing.T) {
	m := newModel(t)
	plan := usual.Update(m.record, specOf(t, "allow: a.com"), m.State)
	m.record.Owned = plan.Claims(m.record.Owned)
	m.changeRules(plan.NetworkChange())
	Equal(t, strings.Join(m.up(""), "|"), "network: no longer allow a.com")
}

func TestRoster(t *testing.T) {
	run := func(command string, state api.ProcessState, code int) []api.Process {
		return []api.Process{{Name: "a", Argv: []string{command}, Restart: api.RestartNo, State: state, ExitCode: &code}}
	}
	const x, y = "processes: {a: [x]}", "processes: {a: [y]}"
	for _, c := range []struct {
		last, next string
		present    []api.Process
		want       string // what is removed, how many start, what is taken, and what is then owned
	}{
		{"", x, nil, "[] 1 [] [processes a]"},
		{x, x, nil, "[] 1 [] [processes a]"},
		{x, x, run("x", api.ProcessRunning, 0), "[] 0 [] [processes a]"},
		{x, x, run("x", api.ProcessStopped, 0), "[] 1 [] [processes a]"},
		{x, x, run("x", api.ProcessExited, 1), "[] 1 [] [processes a]"},
		{x, x, run("x", api.ProcessExited, 0), "[] 0 [] [processes a]"},
		{x, x, run("x", api.ProcessKilled, 143), "[] 0 [] [processes a]"},
		{x, y, run("x", api.ProcessRunning, 0), "[a] 1 [] [processes a]"},
		{x, "processes: {a: {command: [x], env: [A=1]}}", run("x", api.ProcessRunning, 0), "[a] 1 [] [processes a]"},
		{x, "", run("x", api.ProcessRunning, 0), "[a] 0 [] []"},
		{x, "", run("mine", api.ProcessRunning, 0), "[] 0 [] []"},
		{"", x, run("mine", api.ProcessRunning, 0), "[] 0 [a] []"},
		{"", x, run("x", api.ProcessRunning, 0), "[] 0 [] []"},
		{"", x, run("mine", api.ProcessExited, 0), "[] 1 [] [processes a]"},
	} {
		first := usual.Create(specOf(t, c.last))
		first.Roster(nil)
		plan := usual.Update(api.Project{Applied: specOf(t, c.last), Owned: first.Owned}, specOf(t, c.next), usual.State)
		r := plan.Roster(c.present)
		Equal(t, fmt.Sprint(r.Remove, len(r.Start), r.Taken, plan.Owned), c.want)
	}
}

var someRules = []string{"*", "*:22", "*.a.com", "x.a.com", "x.a.com:22", "github.com", "host:80"}

// reach lists all that a sandbox can do or use, judged apart from the code that plans.
func (m *model) reach() (all []string) {
	judge := policy.Policy{Rules: m.rules, Models: []policy.Rule{policy.MustParse("model.com")}}
	judge.Mode = m.Network
	for _, name := range []string{"x.a.com", "y.a.com", "github.com", "model.com", "other.com", api.HostName} {
		for _, port := range []uint16{22, 80, 443} {
			for level := range judge.Name(name, port).Access {
				all = append(all, fmt.Sprint(name, port, level))
			}
		}
	}
	all = slices.Concat(all, m.Ports, m.Secrets, without([]string{"seen-a", "seen-b"}, m.Local))
	return without(append(all, m.Account, fmt.Sprint(m.SSHAgent)), []string{api.NoAccount, "false"})
}

func TestRandomEditsNeverWidenUnasked(t *testing.T) {
	choices := map[string][]string{
		"network": {"none", "locked", "standard", "open"}, "allow": someRules, "deny": someRules, "cpus": {"1", "2", "3"}, "memory": {"512M", "2G"},
		"ports": {"80", "8080:80", "0.0.0.0:81:81", "0:82"}, "account": {"none", "usual", "work"}, "secrets": {"A", "B"}, "ssh_agent": {"true", "false"},
		"local": {"seen-a", "seen-b"},
	}
	keys, unasked := []string{"network", "allow", "allow", "deny", "deny", "cpus", "memory", "ports", "account", "secrets", "ssh_agent", "local"}, 0
	for seed := range uint64(60) {
		random, m, values := rand.New(rand.NewPCG(seed, 0)), newModel(t), map[string][]string{}
		pick := func(from []string) string { return from[random.IntN(len(from))] }
		byHand := seed%2 == 0
		for range 40 {
			key := pick(keys)
			before, value := values[key], pick(choices[key])
			switch {
			case slices.Contains(before, value):
				values[key] = without(before, []string{value})
			case Keys[slices.IndexFunc(Keys, func(k Key) bool { return k.Name == key })].Kind == List:
				values[key] = append(slices.Clone(before), value)
			default:
				values[key] = []string{value}
			}
			text, _, err := Draft(values, "")
			if err != nil {
				values[key] = before
				continue
			}
			if byHand {
				m.changeRules([]api.NetworkChange{{Allow: []string{pick(someRules)}}, {Deny: []string{pick(someRules)}}, {}, {}}[random.IntN(4)])
				m.Network = api.NetworkMode(pick(append(choices["network"], string(m.Network), string(m.Network))))
			}
			had := m.reach()
			if listed := m.up(string(text)); !slices.ContainsFunc(listed, func(c string) bool { return c[0] == '+' }) {
				if unasked += len(listed); len(without(m.reach(), had)) > 0 {
					t.Fatalf("seed %d: %q gave %q unasked, with:\n%s", seed, listed, without(m.reach(), had), text)
				}
			}
			if again := m.up(string(text)); len(again) > 0 {
				t.Fatalf("seed %d: a second up did %q", seed, again)
			}
			if fresh := newModel(t); !byHand {
				// However the file came to be, the sandbox is as one made from it.
				fresh.up(string(text))
				Equal(t, fmt.Sprint(slices.Sorted(slices.Values(m.reach()))), fmt.Sprint(slices.Sorted(slices.Values(fresh.reach()))))
			}
		}
	}
	Equal(t, unasked > 300, true)
}
