package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

func (w *world) process(name string) api.Process {
	w.Helper()
	p, err := w.api.Process(w.ctx, "a", name)
	OK(w, err)
	return p
}

func (w *world) states() (all string) {
	for _, p := range decode[[]api.Process](w, "ps", "a") {
		all += fmt.Sprint(p.Name, ":", p.State, " ")
	}
	return strings.TrimSpace(all)
}

func (w *world) logs(name, text string) {
	w.Helper()
	w.eventually(name+" logs "+text, func() bool { return strings.Contains(w.lull("logs", "a", name), text) })
}

func TestRestartPolicies(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	for policy, restarts := range map[string][2]bool{"no": {}, "on-failure": {false, true}, "always": {true, true}, "unless-stopped": {true, true}} {
		for code, restarts := range restarts {
			name := fmt.Sprint(policy, code)
			w.lull("run", "a", "-d", "--name", name, "--restart", policy, "--", "sh", "-c", "date +%s%3N; exit "+fmt.Sprint(code))
			w.eventually(name+" settles", func() bool { p := w.process(name); return p.Restarts > 0 || p.State == api.ProcessExited })
			Equal(t, w.process(name).State.Alive(), restarts)
			Equal(t, *w.process(name).ExitCode, code)
		}
	}
	w.eventually("it has run five times", func() bool { return len(words(w.lull("logs", "a", "always1"))) >= 5 })
	var last int
	for i, line := range words(w.lull("logs", "a", "always1"))[:5] {
		var at int
		Must(fmt.Sscan(line, &at))
		if least := 50 << i; at-last < least {
			t.Fatalf("run %d came after %d ms, not %d", i, at-last, least)
		}
		last = at
	}
}

func TestWhatComesBackAtTheNextStart(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	const server = `trap 'echo last words; exit' TERM; echo "$GREETING from $PWD"; sleep 999 & wait`
	for _, name := range words("no on-failure always unless-stopped always-killed unless-stopped-killed") {
		w.lull("run", "a", "-d", "--name", name, "--restart", strings.TrimSuffix(name, "-killed"), "-e", "GREETING=hello", "-w", "/tmp", "--", "sh", "-c", server)
		w.logs(name, "hello from /tmp")
	}
	w.lull("run", "a", "-dt", "--name", "session", "--restart", "always", "cat")
	w.lull("hibernate", "a")
	w.lull("kill", "a", "always-killed")
	w.lull("kill", "a", "unless-stopped-killed")
	Equal(t, w.sh("a", "pgrep -c sleep"), "4")
	const started = "no:stopped on-failure:stopped always:running unless-stopped:running always-killed:running unless-stopped-killed:killed session:running"

	w.lull("stop", "a")
	w.lull("host", "stop")
	Equal(t, w.states(), strings.ReplaceAll(strings.Replace(started, "killed:running", "killed:killed", 1), "running", "stopped"))
	Equal(t, w.lull("logs", "a", "always"), "hello from /tmp\nlast words")
	w.lull("start", "a")
	Equal(t, w.states(), started)
	w.logs("always", "hello from /tmp\nlast words\nhello from /tmp")

	keeper := w.only("lull-keeper")
	w.kill(w.host().PID)
	w.kill(keeper)
	Equal(t, strings.Contains(w.states(), "running"), false)
	w.lull("kill", "a", "unless-stopped")
	w.lull("kill", "a", "always-killed", "--rm")
	w.is("a", api.Running, "restart_policy")
	w.sh("a", "true")
	Equal(t, w.states(), "no:stopped on-failure:stopped always:running unless-stopped:killed unless-stopped-killed:killed session:running")

	w.lull("reset", "a", "-y")
	w.lull("start", "a")
	Equal(t, w.states(), "")
}

func TestRunInTheForeground(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	Equal(t, w.try("run", "a", "sh", "-c", `printf 'a\0\r\n'; printf b >&2; exit 3`), result{"a\x00\r\nb", "", 3})
	Equal(t, w.try("run", "a", "seq", "300000").stdout == w.try("exec", "a", "seq", "300000").stdout, true)
	w.refused(127, words("run a --restart always nothing"), "command not found")
	w.refused(126, words("run a /etc/passwd"), "permission denied")
	w.refused(1, words("run a --user nobody-at-all true"), "no user")
	w.refused(2, words("run a --restart sometimes true"), "on-failure")
	w.refused(2, words("run a --name Web true"), "try the name web")
	w.refused(2, words("logs a"), "sh, seq")
	Equal(t, w.states(), "sh:exited seq:exited")

	term := w.onTerminal("run", "a", "--name", "web", "--restart", "always", "--", "sh", "-c", `trap 'echo hung up' HUP; setsid sleep 999 & echo up; while :; do sleep 0.05; done`)
	term.shows("up")
	w.refused(1, words("run a --name web true"), "already running")
	w.lull("kill", "a", "web", "--signal", "sighup")
	term.shows("hung up")
	w.lull("hibernate", "a")
	term.press("\x03")
	Equal(t, term.exitCode(), 143)
	Equal(t, w.process("web").State, api.ProcessKilled)
	w.sh("a", "while pgrep sleep; do :; done")
}

func TestAProcessesChildrenGetTheirTimeToo(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "shared")
	// The wrapper ends at once, and its child takes a while to save its work.
	const wrapper = `bash -c 'trap "sleep 0.3; echo $0 >> saved; exit" TERM; echo up >&3; sleep 999 & wait' "$0" 3>&1 >/dev/null 2>&1 & wait`
	for name, end := range map[string]string{"killed": "kill a killed", "stopped": "stop a", "restarted": "exec a -- pkill -9 -f ^sh.*restarted"} {
		w.lull("run", "a", "-d", "--name", name, "--restart", "on-failure", "--", "sh", "-c", wrapper, name)
		w.logs(name, "up")
		w.lull(words(end)...)
		w.eventually("it has saved", func() bool { return strings.Contains(w.onHost("touch shared/saved; cat shared/saved"), name) })
	}
}

func TestKillEndsWhatIgnoresIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lull("create", "a")
	w.lull("run", "a", "-d", "--", "sh", "-c", `trap '' TERM; echo up; sleep 999`)
	w.logs("sh", "up")
	Equal(t, *decode[api.Process](w, "kill", "a", "sh").ExitCode, 137)
}

func TestLogsAreBoundedAndOutliveTheHost(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "shared")
	w.lull("run", "a", "-d", "seq", "5000000")
	Must(w.api.WaitProcess(w.ctx, "a", "seq"))
	log := w.lull("logs", "a", "seq")
	if len(log) < 4<<20 || len(log) > 6<<20 || !strings.HasPrefix(log, "[lull: 3") {
		t.Fatalf("the log has %d bytes, and starts %.50q", len(log), log)
	}
	Equal(t, w.lull("logs", "a", "seq", "--tail", "2"), "4999999\n5000000")

	// It writes on with no host, and the next host gets all of that.
	w.lull("run", "a", "-d", "--name", "count", "--", "sh", "-c", "seq 1000; until [ -e go ]; do sleep 0.01; done; seq 1001 140000; touch done; exec sleep 999")
	w.logs("count", "1000")
	w.kill(w.host().PID)
	w.onHost("touch shared/go; until [ -e shared/done ]; do sleep 0.01; done")
	w.lull("hibernate", "a")
	w.lull("host", "stop")
	Equal(t, w.lull("logs", "a", "count") == w.onHost("seq 140000"), true)
	Equal(t, w.host().Running, false)

	var followed bytes.Buffer
	follow := w.command("logs", "a", "count", "-f", "-n", "1")
	follow.Stdout = &followed
	OK(t, follow.Start())
	w.eventually("the follower has a host", func() bool { return w.host().Running })
	w.is("a", api.Hibernated, "user_hibernate")
	Must(w.api.Kill(w.ctx, "a", "count", int(syscall.SIGKILL)))
	OK(t, follow.Wait())
	Equal(t, followed.String(), "140000\n")
}

func TestLogsCannotDriveTheTerminal(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	w.lull("run", "a", "--", "printf", `\033[31mred\033[2J\033]52;c;?\a\033]0;title\a.\n`)
	term := w.onTerminal("logs", "a")
	term.exitCode()
	Equal(t, strings.HasPrefix(term.all, "\x1b[31mred.\r\n"), true)
}

func TestDownWaitsForYoungPrograms(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "shared", "--start")
	// What it would do a second and a half from now shows whether it had its time.
	young := func(file string) { w.sh("a", "(sleep 1.5; touch "+file+"; exec sleep 999) >/dev/null 2>&1 &") }
	young("down")
	began := time.Now()
	w.lull("down", "a")
	if took := time.Since(began); took < 2*time.Second {
		t.Fatal("down took only", took)
	}
	Equal(t, w.onHost("ls shared"), "down")
	young("hibernate")
	w.lull("hibernate", "a")
	Equal(t, w.onHost("ls shared"), "down")
}
