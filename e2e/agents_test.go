package e2e

import (
	"context"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

var (
	anthropicKey = "sk-ant-api03-" + hush
	openAIKey    = "sk-proj-" + hush
)

// bakeAgents builds the agents' images from the machine's real npm registry, with a host that
// is off the island. No agent runs there but to say its version.
func (i *island) bakeAgents() {
	ashore := *i.world
	ashore.program, ashore.env = program, []string{"HOME=" + os.Getenv("HOME"), "LULL_HOME=" + i.home, "LULL_HOST="}
	i.lull("host", "stop")
	defer ashore.try("host", "stop")
	defer func(began time.Time) { i.Log("the images took", time.Since(began)) }(time.Now())
	// The first leaves Node in the step cache for the others.
	ashore.lull("image", "bake", "claude-code")
	var rest sync.WaitGroup
	for _, name := range words("pi codex") {
		rest.Go(func() {
			if r := ashore.try("image", "bake", name); r.code != 0 {
				i.Error(r.stderr)
			}
		})
	}
	rest.Wait()
}

// prompts types a task at an agent's prompt, and sees it done in the workspace.
func (term *terminal) prompts(m *model, sandbox, word string) {
	term.Helper()
	term.press("\x1b[200~do task-" + word + "\x1b[201~")
	term.shows("do task-" + word)
	term.press("\r")
	term.eventually("the agent takes the prompt", func() bool {
		// pi shows its prompt before it is ready, and then wants Enter again.
		if strings.Contains(term.text(), "Startup is still in progress") {
			term.press("\r")
		}
		return m.heard(word) != ""
	})
	term.shows("finished-" + word)
	Equal(term, term.sh(sandbox, "cat /workspace/"+word+".txt"), word+" 1000")
}

func (w *world) logIfFailed(name string) {
	if w.Failed() {
		w.Log(w.try("screen", name).stdout, w.try("conversation", name).stdout)
	}
}

// converses starts a stopped agent with a message, and sees each way in which a turn can end.
func (w *world) converses(m *model, name, app string) {
	w.Helper()
	defer w.logIfFailed(name)
	Equal(w, *w.inspect(name).Agent, api.AgentStatus{Name: app})
	long := strings.Repeat("Some background.\n", 30) + "do task-cold"
	Equal(w, w.ask(name, long), "finished-cold")
	Equal(w, strings.Count(m.heard("cold"), "Some background.") >= 30, true)
	Equal(w, *w.inspect(name).Agent, api.AgentStatus{Name: app, Connected: true, Activity: api.Ready})
	w.lull("set", name, "--idle", "4s")
	w.dozes(name, api.Hibernated)
	w.lull("set", name, "--idle", "default")
	Equal(w, w.ask(name, "do task-warm"), "finished-warm")

	refusal := w.try("send", name, "--wait", "--timeout", "1m", "do task-refused")
	Equal(w, refusal.code, 1)
	Contains(w, strings.Join(words(refusal.stdout+refusal.stderr), " "), "the mock says no", "the turn failed")

	term := w.onTerminal("attach", name)
	term.shows("task-refused")
	term.prompts(m, name, "typed")
	w.agentIs(name, api.Ready)
	stalled := m.stalled.Load()
	w.lull("send", name, "do task-endless")
	w.agentIs(name, api.Working)
	w.eventually("the model is asked", func() bool { return m.stalled.Load() > stalled })
	term.press("\x1b")
	w.agentIs(name, api.Ready)
	term.detach()
	w.eventually("the interruption is recorded", func() bool { return len(w.conversation(name)) >= 10 })
	var said []string
	for _, m := range w.conversation(name)[2:] {
		if m.Note != "" {
			m.Source, m.Text = "reply", m.Note
		}
		said = append(said, fmt.Sprint(m.Source, ": ", m.Text))
	}
	Equal(w, strings.Join(said, "\n"), `sent: do task-warm
agent: finished-warm
sent: do task-refused
reply: the turn failed
typed: do task-typed
agent: finished-typed
sent: do task-endless
reply: the turn was interrupted`)

	// Claude Code puts an interrupted prompt back in its input, where it must not join the next.
	Equal(w, w.ask(name, "do task-after"), "finished-after")
	Equal(w, strings.Contains(m.heard("after"), "task-endlessdo"), false)
}

func TestRealAgents(t *testing.T) {
	t.Parallel()
	i := newIsland(t, useMirror+`
		printf '[include]\npath = .gitconfig-me\n[credential]\nhelper = store\n' >.gitconfig
		printf '[user]\nname = Ada \\"A\\" L\nemail = ada@example.com\n' >.gitconfig-me`, "TZ=Asia/Tokyo", "CLAUDE_CONFIG_DIR=", "XDG_CONFIG_HOME=", "GIT_CONFIG_GLOBAL=")
	ctx, cancel := context.WithTimeout(context.Background(), patient(10*time.Minute))
	defer cancel()
	i.ctx = ctx
	i.bakeAgents()
	m, web := new(model), http.NewServeMux()
	web.Handle("/", m)
	i.name(farPublic, "api.anthropic.com", "api.openai.com", "chatgpt.com", "mirror.corp.test")
	i.serveWeb(web)
	i.give(anthropicKey, words("account add work")...)
	i.give(openAIKey, words("account add other")...)
	run := func(name string, test func(w *world)) {
		t.Run(name, func(t *testing.T) {
			w := *i.world
			w.T = t
			test(&w)
		})
	}

	run("claude-code works through a hibernation", func(w *world) {
		w.onHost(`mkdir .claude; echo 'Answer in limericks.' >.claude/CLAUDE.md`)
		w.lull(words("config set agents.claude-code.files CLAUDE.md")...)
		term := w.onTerminal(words("up claude --agent claude-code --network locked --workspace project")...)
		term.shows("bypass permissions on")
		Contains(w, term.state(), "\x1b[?1049h")
		term.prompts(m, "claude", "first")
		Equal(w, w.onHost("ls -A project; cat project/first.txt"), "first.txt\nfirst 1000")
		Contains(w, m.heard("first"), "api.anthropic.com/v1/messages", anthropicKey, "Answer in limericks.", "a folder of the host, shared live", "Asia/Tokyo", "mode is locked", "lull net allow claude HOST")
		const process = "pgrep -o claude"
		pid := w.sh("claude", process)
		term.detach()
		w.lull("hibernate", "claude")
		w.assertNoValue()
		term = w.onTerminal("attach", "claude")
		term.shows("finished-first")
		term.prompts(m, "claude", "second")
		term.detach()
		Equal(w, w.sh("claude", process), pid)
		Equal(w, strings.Contains(w.sh("claude", "cat /proc/"+pid+"/environ"), hush), false)
		Equal(w, w.inspect("claude").MemoryMiB, 4096)

		// Its logins and history are on the state disk, and nowhere else.
		Equal(w, w.sh("claude", `cd; ls /.lull-state/home/.claude/.claude.json; grep -rls task-second . /.lull-state/home/.claude/projects | grep -v '^./.claude/' | cut -d/ -f1-5 | uniq`),
			"/.lull-state/home/.claude/.claude.json\n/.lull-state/home/.claude/projects")
		w.lull("reset", "--yes", "claude")
		Contains(w, w.sh("claude", "claude --continue -p 'do task-third'"), "finished-third")
		Contains(w, m.heard("third"), "finished-second")
		w.lull(words("template create claude kept")...)
		w.lull(words("create copy --image kept --network none")...)
		Equal(w, w.sh("copy", `grep -rls 'task-second\|sandbox "claude"' ~ /.lull-state /etc || echo clean`), "clean")
		Equal(w, w.inspect("copy").Account, "work")
	})

	run("pi", func(w *world) {
		term := w.onTerminal(words("up pi --agent pi --network locked --account work")...)
		term.shows("claude-")
		term.prompts(m, "pi", "pie")
		term.detach()
		Contains(w, m.heard("pie"), anthropicKey, "The sandbox is isolated")
		w.lull("hibernate", "pi")
	})

	run("codex", func(w *world) {
		term := w.onTerminal(words("up codex --agent codex --network locked")...)
		term.shows("/workspace")
		term.prompts(m, "codex", "key")
		term.detach()
		Equal(w, w.sh("codex", "pgrep -cx codex"), "1")
		Contains(w, m.heard("key"), "api.openai.com/v1/responses", "Bearer "+openAIKey, "The sandbox is isolated")

		w.give(`{"tokens": {"access_token": "`+hush+`-access", "refresh_token": "`+hush+`-refresh", "account_id": "acct-7"}}`, words("account add chat --login -")...)
		w.refused(2, words("account use codex work"), "codex cannot use the account work")
		w.lull(words("account use codex chat")...)
		Contains(w, w.sh("codex", "codex exec --skip-git-repo-check 'do task-login'"), "finished-login")
		Contains(w, m.heard("login"), "chatgpt.com/backend-api/codex/responses", "Bearer "+hush+"-access", "Chatgpt-Account-Id:[acct-7]")
		w.lull("hibernate", "codex")
		w.assertNoValue()
	})

	for _, agent := range [][2]string{{"claude-code", "work"}, {"codex", "other"}, {"pi", "work"}} {
		run("messages to "+agent[0], func(w *world) {
			name := "talk-" + agent[0]
			w.lull("create", name, "--agent", agent[0], "--account", agent[1], "--network", "locked")
			w.converses(m, name, agent[0])
			w.lull("rm", "--force", name)
		})
	}

	run("a message never answers a question", func(w *world) {
		w.lull(words("config set agents.permission_prompts true")...)
		defer w.lull(words("config set agents.permission_prompts false")...)
		w.lull(words("create asks --agent claude-code --network locked --account work")...)
		defer w.logIfFailed("asks")
		// Its user's own hooks run beside Lull's.
		w.sh("asks", `echo '{"permissions": {"ask": ["Bash"]}, "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "touch ~/stopped"}]}]}}' >~/.claude/settings.json`)
		w.lull("send", "asks", "do task-asked")
		w.agentIs("asks", api.Waiting)
		Contains(w, w.inspect("asks").Agent.Needs, "asked.txt")
		w.lull("send", "asks", "--session", "claude", "do task-behind")
		Equal(w, w.sh("asks", "ls"), "")
		term := w.onTerminal("attach", "asks")
		term.shows("Do you want to proceed?")
		// It ignores keys for a moment after it asks.
		w.eventually("it takes the answer", func() bool {
			term.press("\r")
			return !strings.Contains(w.inspect("asks").Agent.Needs, "asked.txt")
		})
		w.eventually("it asks about the next", func() bool { return strings.Contains(w.inspect("asks").Agent.Needs, "behind.txt") })
		Equal(w, w.conversation("asks")[2].Text, "finished-asked")
		Equal(w, w.sh("asks", "ls . ~/stopped | grep -c 'txt\\|stopped'"), "2")
		w.lull("rm", "--force", "asks")
	})

	run("what it is told follows the host", func(w *world) {
		w.lull(words("create told --agent claude-code --network locked --account none --start")...)
		const briefing = "cat ~/.claude/rules/lull-sandbox.md"
		Contains(w, w.sh("told", briefing+"; sudo -n id -u"), "You have sudo", "platform.claude.com", "\n0")
		Equal(w, w.sh("told", "git config user.name; git config user.email; git config credential.helper || true"), "Ada \"A\" L\nada@example.com")
		w.sh("told", "git config --global user.name Inside")
		w.lull(words("net allow told docs.test")...)
		Contains(w, w.sh("told", briefing), "Allowed by your user: docs.test")
		w.lull(words("config set sandbox.sudo false")...)
		w.do("told", api.Hibernate)
		Contains(w, w.sh("told", briefing+"; git config user.name; ! sudo -n true 2>/dev/null"), "You have no sudo", "\nInside")

		i.name(farPrivate, "platform.claude.com")
		Equal(w, w.curl("told", "https://platform.claude.com") != "404 page not found", true)
		Contains(w, w.lull(words("net log told --refused")...), "a private address")
	})

	run("carried files", func(w *world) {
		w.onHost(`cd .claude; mkdir commands; echo 'Review it.' >commands/review.md; echo planted >../project/x.md; ln -s ../../project/x.md commands/x.md
			echo '{"model": "opus", "env": {"TOKEN": "` + hush + `"}, "apiKeyHelper": "echo ` + hush + `"}' >settings.json`)
		w.refused(2, words("config set agents.claude-code.files .credentials.json"), "is not one of")
		w.lull(words("config set agents.claude-code.files CLAUDE.md,settings.json,commands")...)
		Contains(w, w.try(words("create own --agent claude-code --network none --start")...).stderr, `not carried in: "commands/x.md" (it is in a shared folder`)
		Equal(w, w.sh("own", `cd ~/.claude; tr -d ' \n' <settings.json; ls commands; stat -c %u commands commands/*`), "{\"model\":\"opus\"}review.md\n1000\n1000")

		// A change inside stands until the host's file changes, and is then set aside.
		w.sh("own", "echo mine >~/.claude/CLAUDE.md")
		w.lull("restart", "own")
		Equal(w, w.sh("own", "cat ~/.claude/CLAUDE.md"), "mine")
		w.onHost("echo newer >.claude/CLAUDE.md; rm .claude/commands/review.md")
		w.do("own", api.Hibernate)
		Equal(w, w.sh("own", "cd ~/.claude; cat CLAUDE.md CLAUDE.md.before-lull; ls commands"), "newer\nmine")
	})

	run("bases", func(w *world) {
		serveStandIn(w, web, "9.0.0")
		w.onHost(`mkdir base bare; echo 'FROM scratch' >bare/Dockerfile
			printf '%s\n' 'FROM lab' 'RUN useradd -m -u 1000 dev && printf "#!/bin/sh\necho own" >/usr/local/bin/node && chmod +x /usr/local/bin/node' >base/Dockerfile`)
		w.lull(words("image build base --as base")...)
		w.lull(words("image build bare --as bare")...)
		w.lull(words("config set images.lab.memory_mib 512")...)
		Equal(w, decode[api.Sandbox](w, "create", "derived", "--image", "base").MemoryMiB, 512)
		w.refused(2, words("image bake codex+bare"), "codex cannot be installed on bare: it has no /bin/sh")
		w.refused(2, words("create x --agent codex --base pi"), "holds the agent pi")
		w.lull(words("create based --agent codex --base base --account none --network none --start")...)
		Equal(w, w.sh("based", "id -un; node; codex; touch ~/.codex/kept; ls /.lull-state/home/.codex"), "dev\nown\n9.0.0\nkept")
		Equal(w, w.inspect("based").MemoryMiB, 4096)

		w.onHost("echo 'ENV NEW=1' >>base/Dockerfile")
		w.lull(words("image build base --as base")...)
		_, err := w.api.Create(w.ctx, api.CreateRequest{Image: "codex+base", Access: api.Access{Account: "none"}, AgentChoice: api.AgentChoice{UseCurrent: new(false)}})
		Equal(w, api.IsCode(err, api.CodeOutOfDate), true)
		Contains(w, err.Error(), "its base, base, has a newer build")
	})

	run("out of date", func(w *world) {
		old := w.inspect("codex").ImageBuild
		const create = "create %s --agent codex --account none --network none %s"
		w.lull(words("config set agents.max_age 1ms")...)
		Contains(w, w.try(words(fmt.Sprintf(create, "noted", ""))...).stderr, "the codex image is out of date", "--rebuild")
		Equal(w, strings.Contains(w.try(words(fmt.Sprintf(create, "quiet", "--use-current"))...).stderr, "out of date"), false)
		Equal(w, w.inspect("noted").ImageBuild+w.inspect("quiet").ImageBuild, old+old)

		term := w.onTerminal(words(fmt.Sprintf(create, "asked", ""))...)
		term.expect("Which? [1]")
		term.press("\r")
		Equal(w, term.exitCode(), 0)
		Equal(w, w.sh("asked", "codex"), "9.0.0")
		Equal(w, w.inspect("noted").ImageBuild, old)
	})
}

// serveStandIn has the island's npm mirror offer a Codex that only prints its version.
func serveStandIn(w *world, web *http.ServeMux, version string) {
	manifest := object{"name": "@openai/codex", "version": version, "bin": object{"codex": "codex.js"}}
	w.onHost(fmt.Sprintf(`mkdir package; echo '%s' >package/package.json; echo 'console.log("%s")' >package/codex.js; tar -czf codex.tgz package`, Must(json.Marshal(manifest)), version))
	tarball := Must(os.ReadFile(filepath.Join(w.dir, "codex.tgz")))
	sum := sha512.Sum512(tarball)
	manifest["dist"] = object{"tarball": "https://mirror.corp.test/codex.tgz", "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
	web.HandleFunc("mirror.corp.test/codex.tgz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(tarball) })
	web.HandleFunc("mirror.corp.test/npm/", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"name": manifest["name"], "dist-tags": object{"latest": version}, "versions": object{version: manifest}})
	})
}

func TestAnAgentsAccount(t *testing.T) {
	w := newWorld(t)
	usual := func() (accounts []string) {
		for _, a := range Must(w.api.Agents(w.ctx)) {
			accounts = append(accounts, a.Name+":"+a.Account)
		}
		return accounts
	}
	w.refused(1, words("new --agent claude-code"), "claude-code needs an account", "lull account add anthropic", "--account none")
	w.refused(1, words("create a --image pi --workspace project"), "pi needs an account")
	w.refused(2, words("create a --agent nobody"), "there are claude-code, codex, pi")
	w.refused(2, words("create a --base lab"), "a base is for an agent")
	w.refused(2, words("create a --agent pi --image lab"), "--base")
	w.refused(2, words("create a --agent pi --rebuild --use-current"), "exclude each other")
	Equal(t, w.lull("ls", "--all", "--json")+w.onHost("ls"), "[]store")
	Equal(t, len(Must(w.api.Images(w.ctx))), 1)

	w.lull(words("config set defaults.image claude-code")...)
	term := w.onTerminal("create", "a")
	term.expect("1  enter an API key from anthropic")
	term.press("7\r1\r")
	term.expect("API key (hidden): ")
	term.press(anthropicKey + "\r")
	Equal(t, term.exitCode(), 0)
	Equal(t, strings.Contains(term.text(), hush), false)
	Equal(t, w.inspect("a").Account, "anthropic")

	w.give(openAIKey, words("account add other")...)
	Equal(t, fmt.Sprint(usual()), "[claude-code:anthropic codex:other pi:]")
	w.refused(1, words("create b --agent pi"), "several accounts", "--account anthropic")
	w.refused(2, words("create b --account other"), "claude-code cannot use the account other")
	w.lull(words("account default other")...)
	Equal(t, fmt.Sprint(usual()), "[claude-code:anthropic codex:other pi:other]")

	w.lull(words("config set images.claude-code.memory_mib 2G")...)
	w.lull(words("create c --account none")...)
	Equal(t, fmt.Sprintf("%q %d", w.inspect("c").Account, w.inspect("c").MemoryMiB), `"" 2048`)
	Equal(t, fmt.Sprint(decode[api.Network](w, "net", "show", "a").Models), "[api.anthropic.com:443]")
}
