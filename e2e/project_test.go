package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

// in returns the same user, at work in a folder of their home. It is made if it is missing.
func (w *world) in(folder string) *world {
	there := *w
	there.dir = filepath.Join(w.dir, folder)
	OK(w, os.MkdirAll(there.dir, 0o755))
	return &there
}

func (w *world) writeFile(name string, lines ...string) {
	OK(w, os.WriteFile(filepath.Join(w.dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

type projectAnswer struct {
	Name, Workspace string
	Notes           []string
}

// up runs `lull up` in a project, and returns all that it has to say of the file.
func (w *world) up(options ...string) string {
	w.Helper()
	return strings.Join(decode[projectAnswer](w, append([]string{"up"}, options...)...).Notes, "\n")
}

func (w *world) processIDs(name string) map[string]int {
	pids := map[string]int{}
	for _, p := range Must(w.api.Processes(w.ctx, name)) {
		pids[p.Name] = p.PID
	}
	return pids
}

func TestUpAppliesAProjectAndSparesWhatWasDoneByHand(t *testing.T) {
	w := newWorld(t).in("My Shop")
	Must(w.api.SetSecret(w.ctx, "TOKEN", api.SecretRequest{Value: "not-a-real-one", Hosts: []string{"host:1"}}))
	w.writeFile("lull.yaml", "image: lab", "network: {mode: locked, allow: host:1, deny: 10.0.0.0/8}", "ports: [0:3000]", "secrets: TOKEN", "env: {A: one, B: two}",
		"sessions: {side: cat}", "processes:", "  web: sleep 1000", "  old: {command: [sleep, 1000], restart: always}")
	w.refused(1, words("up"), "allow host:1", "open 127.0.0.1:0:3000", "grant TOKEN", "lull up --yes")
	Equal(t, len(Must(w.api.List(w.ctx, true))), 0)

	Contains(t, w.up("--yes"), "started web", "leads to its port 3000")
	const name = "my-shop"
	Equal(t, w.sh(name, "echo $A $B ${TOKEN:0:5}; ls"), "one two lull_\nlull.yaml")
	w.lull("net", "allow", name, "host:2")
	w.lull("port", "add", name, "0:4000")
	w.lull("run", name, "-d", "--name", "mine", "sleep", "1000")
	before := w.processIDs(name)
	Equal(t, w.in("src/deep").up(), "")
	Equal(t, fmt.Sprint(w.processIDs(name)), fmt.Sprint(before))

	w.writeFile("lull.yaml", "image: other", "network: {mode: none, deny: 10.0.0.0/8}", "cpus: 1", "isolated: true", "env: {A: uno}", "sessions: {side: cat}", "processes: {web: sleep 2000}")
	Contains(t, w.up(), "network: none, from locked", "cpus: 1, from 2 (applies at the next start: lull restart my-shop)", "ended old",
		"cannot change to isolated: true", "lull rm my-shop", "lull rebuild my-shop --image other")
	s, after := w.inspect(name), w.processIDs(name)
	Equal(t, fmt.Sprint(Must(w.api.Network(w.ctx, name)).Allow, s.Secrets, len(s.Ports), s.Ports[0].GuestPort), "[host:2] [] 1 4000")
	Equal(t, fmt.Sprint(after["mine"] == before["mine"], after["side"] == before["side"], after["web"] == before["web"], after["old"]), "true true false 0")
	Equal(t, w.sh(name, "echo $A $B $TOKEN"), "uno")

	// The record outlasts the host, and what ended with the sandbox starts again.
	w.lull("stop", name)
	w.lull("host", "stop")
	Contains(t, w.up(), "started side", "started web", "--image other")
}

func TestAGuestCannotWidenItsOwnProject(t *testing.T) {
	w := newWorld(t).in("app")
	w.lull("init", "--image", "lab", "--network", "locked", "--deny", "*.example.com")
	Equal(t, w.up(), "")
	w.lull("create", "other")
	state := func() string {
		s := w.inspect("app")
		return fmt.Sprint(s.Network, s.Ports, s.SSHAgent, s.CPUs, s.Env, Must(w.api.Network(w.ctx, "app")))
	}
	before := state()

	w.sh("app", `printf 'image: lab\nname: prod\nssh_agent: true\nenv: {A: b}\ncpus: 9\nports: ["0.0.0.0:0:22"]' >lull.yaml`)
	w.refused(1, words("up"), "name: prod, from app", "network: standard, from locked", "no longer deny *.example.com", "ssh_agent", "cpus: 9", "NOT on loopback", "lull up app")
	term := w.onTerminal("up")
	term.expect("Allow 6 changes? [y/N]")
	term.press("\r")
	Equal(t, term.exitCode(), 1)
	for script, says := range map[string]string{
		"echo 'name: other' >lull.yaml":     "lull.yaml:1: other is the name of another sandbox",
		"echo 'secrets: [NOPE]' >lull.yaml": "lull.yaml:1: there is no secret NOPE",
		"ln -s /etc/hostname lull.yaml":     "it is a link",
	} {
		w.sh("app", "rm lull.yaml; "+script)
		w.refused(2, words("up --yes"), says)
	}
	w.sh("app", "rm lull.yaml; mkdir sub; touch sub/lull.yaml")
	w.in("sub").refused(1, words("up"), "inside the folder of app", "network: standard, from locked")
	Equal(t, state(), before)

	// What is applied is what was shown, whatever the file has become since.
	w.writeFile("lull.yaml", "network: {mode: locked, deny: '*.example.com', allow: host:1}")
	term = w.onTerminal("up")
	term.expect("Allow 1 change?")
	w.sh("app", "echo 'network: standard' >lull.yaml")
	term.press("y\r")
	term.expect("root@app:/workspace#")
	term.detach()
	network := Must(w.api.Network(w.ctx, "app"))
	Equal(t, fmt.Sprint(network.Mode, network.Allow), "locked[host:1]")

	w.lull("rm", "--force", "app")
	w.refused(1, words("up"), "network: standard, from locked (more than app had")
}

func TestEachProjectHasASandboxOfItsOwn(t *testing.T) {
	w := newWorld(t)
	w.refused(2, words("up"), "no lull.yaml", "lull new")
	w.refused(2, words("init"), "home folder")
	one, two := w.in("one/app"), w.in("two/app")
	one.refused(2, words("up"), "lull init")
	one.refused(2, words("init --memory 2"), "a number and a unit")

	one.writeFile("Dockerfile", "FROM lab")
	one.lull("init")
	Contains(t, one.onHost("cat lull.yaml"), "\nagent: claude-code", "# dockerfile: Dockerfile")
	one.refused(1, words("init"), "--force")
	w.lull("config", "set", "defaults.image", "lab")
	one.lull("init", "--force", "--isolated")
	one.refused(2, words("up --network none"), "cannot take: --network")
	var together sync.WaitGroup
	for range 3 {
		together.Go(func() {
			if r := one.try("up"); r.code != 0 {
				t.Error(r)
			}
		})
	}
	together.Wait()

	term := two.onTerminal("up")
	term.expect("Write one, for lab")
	term.press("\r")
	term.expect("root@app-2:/workspace#")
	term.detach()
	Equal(t, len(Must(w.api.List(w.ctx, true))), 2)
	Equal(t, fmt.Sprint(decode[projectAnswer](one, "up"), decode[projectAnswer](two, "up")), "{app  []} {app-2 "+two.dir+" []}")

	// A port that is taken, or a program that is missing, does not keep the rest down.
	taken := Must(net.Listen("tcp", "127.0.0.1:0"))
	two.writeFile("lull.yaml", "image: lab", fmt.Sprintf("ports: [%q]", fmt.Sprint(taken.Addr(), ":80")), "processes: {bad: [missing], good: sleep 1000}")
	r := two.try("up", "--yes")
	Equal(t, r.code, 1)
	Contains(t, r.stderr, "lull.yaml:2: cannot listen", "lull.yaml:3: ", "started good")
	OK(t, taken.Close())
	Contains(t, two.try("up", "--yes").stderr, taken.Addr().String()+" leads to its port 80")

	byHand := w.in("mine")
	byHand.lull("create", "mine", "--workspace", ".")
	byHand.lull("init")
	byHand.refused(1, words("up"), "take over mine")
	byHand.up("--yes")
	Equal(t, byHand.up(), "")
}

func TestAProjectsDockerfile(t *testing.T) {
	home := newWorld(t)
	w := home.in("app")
	w.writeFile("lull.yaml", "dockerfile: ci/Dockerfile", "network: none")
	w.refused(2, words("up"), "lull.yaml:1: there is no file ci/Dockerfile")
	ci := w.in("ci")
	ci.writeFile("Dockerfile", "FROM lab", "COPY . /built")
	ci.writeFile("Dockerfile.dockerignore", "Docker*")
	ci.writeFile("kept")
	Equal(t, w.up(), "")
	Equal(t, w.sh("app", "ls /built"), "kept")
	Equal(t, w.try("up").stderr, "")

	ci.writeFile("Dockerfile", "FROM lab", "COPY --from=127.0.0.1:1/private /a /b")
	w.refused(1, words("up"), `build from "127.0.0.1:1/private"`)
	ci.writeFile("Dockerfile", "FROM lab", "WALK")
	w.refused(2, words("up"), "line 2", "lull up app")
	ci.writeFile("Dockerfile", "FROM lab", "COPY . /built", "ENV A=b")
	for range 2 {
		Contains(t, w.up(), "older build", "lull rebuild app")
	}

	home.in("outside").writeFile("Dockerfile", "FROM lab")
	OK(t, os.Symlink("../outside", w.dir+"/link"))
	for _, keys := range []string{"dockerfile: link/Dockerfile", "dockerfile: ci/Dockerfile\ncontext: link"} {
		w.writeFile("lull.yaml", keys, "network: none")
		w.refused(2, words("up --yes"), "lull.yaml:1: ", "escapes")
	}
}

func TestOnboard(t *testing.T) {
	w := emptyWorld(t)
	gate := filepath.Join(w.dir, "gate")
	w.onHost("mkfifo gate")
	// The image is never booted, so one file will do for it.
	w.env = append(w.env, "PATH="+standInBootstrapper(w.dir, fmt.Sprintf("read line <'%s'; exec tar -C /etc -c passwd", gate))+":"+os.Getenv("PATH"))
	type status struct {
		api.Onboarding
		Done bool
	}
	Contains(t, w.lull("onboard", "--status"), "✓ machine", "lab is not prepared", "next: lull onboard")
	Equal(t, w.host().Running, false)
	w.refused(1, words("onboard --account nobody"), "nobody")

	term := w.onTerminal("onboard")
	term.expect("1  claude-code")
	term.expect("4  lab")
	term.press("4\r")
	term.expect("Preparing the lab image")
	w.eventually("the image is being prepared", func() bool { return len(decode[status](w, "onboard", "--status").Preparing) > 0 })
	term.press("\x03")
	term.exitCode()

	term = w.onTerminal("onboard", "--status")
	term.expect("The lab image is being prepared")
	w.onHost("echo >gate")
	term.expect("lab is ready")
	Equal(t, term.exitCode(), 0)
	Contains(t, w.lull("onboard"), "new sandboxes get lab", "lull up")
	done := decode[status](w, "onboard", "--status")
	Equal(t, done.Done && done.Chosen && done.Ready, true)
}
