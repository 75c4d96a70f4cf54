package project

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"

	utf "golang.org/x/text/encoding/unicode"

	"lull/api"
	. "lull/internal/testkit"
)

const whole = `# Every key.
name: shop
agent: claude-code
base: python:3.12
cpus: 4
memory: 1.5 GB
disk: 10G
idle:
  hibernate_after: 1h 30m
network:
  mode: locked
  allow: ["*.example.com:443", host:5432]
  deny:
    - 10.0.0.0/8
ports: [3000, "8080:80", 0.0.0.0:22:22]
account: work
secrets: [GITHUB_TOKEN]
ssh_agent: yes
local: [node_modules/]
allow_git_hooks: true
env: &env
  MODE: 010
  EMPTY: ""
sessions:
  extra:
processes:
  web:
    command: |
      npm run dev
    env: *env
    restart: no
    keep_awake: true
  db: {command: [postgres, -p, 5432], user: postgres, workdir: /srv, restart: always}
`

func asJSON(v any) string { return string(Must(json.Marshal(v))) }

func specOf(t testing.TB, text string) api.ProjectSpec {
	t.Helper()
	f, err := Parse("lull.yaml", []byte(text))
	OK(t, err)
	return f.ProjectSpec
}

func TestEveryKey(t *testing.T) {
	env := map[string]string{"MODE": "010", "EMPTY": ""}
	Equal(t, asJSON(specOf(t, whole)), asJSON(api.ProjectSpec{
		Name: "shop", ProjectImage: api.ProjectImage{Agent: "claude-code", Base: "python:3.12"},
		CPUs: 4, MemoryMiB: 1536, DiskMiB: 10240, Idle: "1h30m",
		Network: api.NetworkLocked, Allow: []string{"*.example.com:443", "host:5432"}, Deny: []string{"10.0.0.0/8"},
		Ports:  []string{"0.0.0.0:22:22", "127.0.0.1:8080:80", "3000"},
		Access: api.Access{Account: "work", Secrets: []string{"GITHUB_TOKEN"}}, SSHAgent: true,
		Sharing: api.Sharing{Local: []string{"node_modules"}, AllowGitHooks: true}, Env: env,
		Processes: []api.ProcessRequest{
			{Name: "extra", Restart: api.RestartNo, Terminal: &api.TerminalSize{}},
			{Name: "web", Argv: []string{"/bin/sh", "-c", "npm run dev\n"}, Env: env, Restart: api.RestartNo, KeepAwake: true},
			{Name: "db", Argv: []string{"postgres", "-p", "5432"}, User: "postgres", Workdir: "/srv", Restart: api.RestartAlways},
		},
	}))
}

func TestSpellingsThatMeanTheSame(t *testing.T) {
	windows := strings.ReplaceAll(whole, "\n", "\r\n")
	inUTF16 := func(order utf.Endianness) string {
		return Must(utf.UTF16(order, utf.UseBOM).NewEncoder().String(windows))
	}
	for _, same := range [][]string{
		{whole, windows, "\ufeff" + windows, inUTF16(utf.LittleEndian), inUTF16(utf.BigEndian), "---\n" + whole + "---\n", strings.TrimSpace(whole)},
		{"", "# nothing\n", "---\n", "ports:\nenv:\n", "{}"},
		{"network: locked\nallow: a.com, b.com", "network: {mode: LOCKED, allow: [B.com, a.com., a.com]}", `{"Network": "locked", "allow": ["a.com", "b.com"]}`},
		{"ssh_agent: true", "SSH-Agent: On"},
		{"idle: never", "idle: {hibernate_after: Never}"},
		{"ports: 8080:80", "ports: [localhost:8080:80/tcp]", "ports:\n- 127.0.0.1:8080:80"},
		{"env: {A: b=c}", "env: [A=b=c]"},
		{"processes: {a: sleep 1}", "processes: {a: [/bin/sh, -c, sleep 1]}", "processes: {a: {command: sleep 1}}"},
		{"dockerfile: ./ci/Dockerfile", "dockerfile: ci/Dockerfile\ncontext: ci/"},
	} {
		for _, text := range same[1:] {
			Equal(t, asJSON(specOf(t, text)), asJSON(specOf(t, same[0])))
		}
	}
}

var faults = []struct {
	text string
	line int
	says string
}{
	{"cpus: 2\nmemroy: 2G", 2, "did you mean memory?"},
	{"port: 80", 1, "did you mean ports?"},
	{"mem: 1G", 1, "did you mean memory?"},
	{"volumes: [/]", 1, "use one of: account, agent"},
	{"network:\n  mode: open\n  alow: [a.com]", 3, `network has no key "alow"; did you mean allow?`},
	{"processes:\n  web:\n    comand: x", 3, "did you mean command?"},
	{"cpus: 1\n\nCPUs: 2", 3, "the first is on line 1"},
	{"env:\n  A: 1\n  A: 2", 3, "a second time"},
	{"env: [A=1, A=2]", 1, "a second time"},
	{"cpus: 1\n---\nnetwork: open", 2, "a second document"},
	{"- cpus: 1", 1, "takes KEY: VALUE pairs, and this is a list"},
	{"\ncpus: 0", 2, "from 1 to 256"},
	{"cpus: [1]", 1, "cpus takes one value"},
	{"memory: 2048", 1, "a number and a unit"},
	{"memory: 1M", 1, "from 64 MiB"},
	{"idle: soon", 1, "not a duration"},
	{"network: wide", 1, "no network mode"},
	{"allow:\n  - a.com\n  - host", 3, "one port at a time"},
	{"allow:\n  - *.example.com", 2, "in quotes"},
	{"allow: [a.com]\ndeny: [A.com]", 2, "exclude each other"},
	{"ports:\n  - 70000", 2, "from 1 to 65535"},
	{"ports:\n  - 8080: 80", 2, "takes one value"},
	{"ports:\n  - 80\n  - 8080:80", 3, "exclude each other"},
	{"ports: [example.com:80:80]", 1, "not an address"},
	{"isolated: maybe", 1, "neither true nor false"},
	{"isolated: true\nlocal: [a]", 2, "exclude each other"},
	{"name: My App", 1, "try the name my-app"},
	{"image: lab\nagent: pi", 2, "exclude each other"},
	{"image: lab; id", 1, "cannot have ';'"},
	{"image: --help", 1, "cannot have '-'"},
	{`image: ""`, 1, "empty"},
	{"image: Lab", 1, "lower case"},
	{"base: lab", 1, "add agent"},
	{"dockerfile: ../Dockerfile", 1, "inside the project's folder"},
	{"dockerfile: Dockerfile\ncontext: /etc", 2, "inside the project's folder"},
	{"env:\n  HOME:", 2, "none is taken from the host"},
	{`env: {A: "\0"}`, 1, "NUL"},
	{"processes:\n  web:", 2, "web has no command"},
	{"processes:\n  web: []", 2, "the command is empty"},
	{"processes: {a: x}\nsessions: {a: x}", 2, "both a session and a process"},
	{"processes:\n  a: {command: x, restart: often}", 2, "not one of"},
	{"network:\n\tmode: open", 2, "a tab"},
	{"cpus: 1\nports: [1, 2\n", 2, "did not find expected"},
	{"cpus: 1\n# caf\xe9", 2, "UTF-8"},
	{"c\x00p\x00", 1, "UTF-8"},
	{"\n\x1b[2J: 1", 2, "control characters"},
	{`"\e[2J\n": 1`, 1, `"\x1b[2j\n"`},
	{"name: !include x", 1, "has the tag"},
	{"env: &a {<<: *a}", 1, "merging"},
	{"network: &a {allow: *a}", 1, "takes a list"},
	{"cpus: " + strings.Repeat("[", 30000), 1, "depth"},
	{"env: {A: &a " + strings.Repeat("x", 20000) + "}\nprocesses: {a: [" + strings.Repeat("*a, ", 5000) + "]}", 2, "aliases written out"},
}

func TestFaultsNameTheirLine(t *testing.T) {
	for _, fault := range faults {
		_, err := Parse("lull.yaml", []byte(fault.text))
		if !api.IsCode(err, api.CodeInvalid) {
			t.Fatalf("%.80q gave %v", fault.text, err)
		}
		Contains(t, err.Error()+"\n"+api.AsError(err).Hint, fmt.Sprintf("lull.yaml:%d: ", fault.line), fault.says)
	}
}

func TestDraftsSayWhatTheyWereGiven(t *testing.T) {
	values := map[string][]string{"agent": {"pi"}, "allow": {"*.a.com", "host:80"}, "env": {"A=x, #y: \"z\"\n"}, "name": {"null"}, "ssh_agent": {"true"}}
	draft, _, err := Draft(values, "Dockerfile")
	OK(t, err)
	text := string(draft)
	Equal(t, asJSON(specOf(t, text)), asJSON(api.ProjectSpec{
		Name: "null", ProjectImage: api.ProjectImage{Agent: "pi"}, Allow: []string{"*.a.com", "host:80"}, SSHAgent: true, Env: map[string]string{"A": "x, #y: \"z\"\n"},
	}))
	uncommented := specOf(t, regexp.MustCompile(`(?m)^# ( *[a-z]+:)`).ReplaceAllString(text, "$1"))
	Equal(t, fmt.Sprint(uncommented.Dockerfile, uncommented.Ports, len(uncommented.Processes)), "Dockerfile[3000] 1")

	_, _, err = Draft(map[string][]string{"cpus": {"many"}}, "")
	Equal(t, err.Error(), `cpus: "many" is not a whole number from 1 to 256`)
}

func FuzzParse(f *testing.F) {
	f.Add(whole)
	for _, fault := range faults {
		f.Add(fault.text[:min(len(fault.text), 200)])
	}
	names := regexp.MustCompile(`^lull\.yaml:\d+: `)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse("lull.yaml", []byte(text))
		if err != nil {
			if !api.IsCode(err, api.CodeInvalid) || !names.MatchString(err.Error()) || strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Fatalf("%q", err)
			}
			return
		}
		// It must come back from the record as it went in, or each up would apply it anew.
		var kept api.ProjectSpec
		OK(t, json.Unmarshal([]byte(asJSON(file.ProjectSpec)), &kept))
		plan := usual.Create(file.ProjectSpec)
		Equal(t, len(usual.Changes(usual.Update(api.Project{Applied: kept, Owned: plan.Owned}, file.ProjectSpec, sansImage(plan.Want)))), 0)
		for _, change := range (Defaults{}).Changes(plan) {
			if strings.ContainsFunc(change.Text, unicode.IsControl) {
				t.Fatalf("%q", change.Text)
			}
		}
	})
}

func sansImage(s State) State {
	s.ProjectImage = api.ProjectImage{}
	return s
}
