package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

// ask sends a message, and returns its reply.
func (w *world) ask(name, text string, options ...string) string {
	w.Helper()
	return w.lull(append([]string{"send", name, "--wait", "--timeout", "2m", text}, options...)...)
}

func (w *world) conversation(name string) []api.Message {
	w.Helper()
	return decode[[]api.Message](w, "conversation", name)
}

// outline is each message's state, and each reply's text.
func (w *world) outline(name string) string {
	w.Helper()
	var parts []string
	for _, m := range w.conversation(name) {
		if m.State != "" {
			parts = append(parts, string(m.State))
		} else {
			parts = append(parts, fmt.Sprintf("%d:%s", m.ReplyTo, m.Text))
		}
	}
	return strings.Join(parts, " ")
}

func (w *world) outlineBecomes(name, want string) {
	w.Helper()
	defer func() {
		if w.Failed() {
			w.Log(w.outline(name))
		}
	}()
	w.eventually("the conversation is "+want, func() bool { return w.outline(name) == want })
}

func (w *world) agentIs(name string, activity api.Activity) {
	w.Helper()
	w.eventually("its agent is "+string(activity), func() bool {
		agent := w.inspect(name).Agent
		return agent != nil && agent.Activity == activity
	})
}

func TestAShellAndAREPLReplyOnTheirScreens(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lull("create", "a")
	term := w.onTerminal(words("send a --wait echo kept=$((6*7))")...)
	term.expect("✓ a has started")
	term.expect("✓ shell has the message")
	term.expect("kept=42")
	Equal(t, term.exitCode(), 0)
	Equal(t, w.inspect("a").Agent, nil)

	wide := strings.Repeat("wide", 50)
	for _, c := range [][2]string{
		{"cd /tmp", ""},
		{"echo early; sleep 2; printf late", "early\nlate"},
		{"echo one\r\necho " + wide + "\r\n", "one\n" + wide},
		{"seq 100", w.onHost("seq 100")},
		{`read -p "Name? " name; echo "hello, $name"`, "Name?"},
		{"Ada", "hello, Ada"},
	} {
		Equal(t, w.ask("a", c[0]), c[1])
	}
	flood := decode[api.Exchange](w, "send", "a", "--wait", "seq 50000").Reply
	Equal(t, flood.Cut && strings.HasSuffix(flood.Text, "\n49999\n50000"), true)

	w.lull(words("run a -d -t --name repl -- python3 -q")...)
	Equal(t, w.ask("a", "def twice(x):\n\treturn 2 * x\n\nprint(twice(4))", "--session", "repl"), "8")
	w.lull("hibernate", "a")
	Equal(t, w.pipe(strings.NewReader("\ufefftwice(21)\r\n"), words("send a --wait --session repl -")...), result{stdout: "42\n"})
	w.is("a", api.Running, "user_send")
	Equal(t, w.ask("a", "print('bye'); exit()", "--session", "repl"), "bye")
	w.refused(1, words("send a --session repl 1"), "has ended")

	var senders sync.WaitGroup
	for n := range 6 {
		senders.Go(func() {
			if r := w.try("send", "a", "--wait", fmt.Sprintf("echo %d\necho again %[1]d", n)); r.stdout != fmt.Sprintf("%d\nagain %[1]d\n", n) {
				t.Errorf("sender %d got %+v", n, r)
			}
		})
	}
	senders.Wait()
}

// recorder is slow to start and to read, and drops what was typed before it was ready.
const recorder = `
import json, os, sys, time, tty
print("loading", flush=True)
time.sleep(1)
tty.setraw(0)
os.write(1, b"\x1b[?2004h> " if sys.argv[1] == "pastes" else b"> ")
time.sleep(2)
while True:
    data = os.read(0, 1 << 20)
    with open(sys.argv[1], "a") as log: print(json.dumps(data.decode(), ensure_ascii=False), file=log)
    os.write(1, b"\r\nsubmitted\r\n> " if data == b"\r" else b"[text]")`

func TestTextAndEnterAreReadApart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lull("create", "a")
	for mode, want := range map[string]string{
		"pastes": `"\u001b[200~one\ttwo␃␛[201~\rthree\u001b[201~"`,
		"keys":   `"one    two␃␛[201~\rthree"`,
	} {
		w.lull("run", "a", "-d", "-t", "--name", mode, "--", "python3", "-c", recorder, mode)
		Contains(t, w.ask("a", "one\ttwo\x03\x1b[201~\nthree\n", "--session", mode), "submitted")
		Equal(t, w.sh("a", "cat "+mode), want+"\n"+`"\r"`)
	}

	// The largest message arrives whole, or is not typed at all.
	largest := strings.Repeat("x", api.MaxMessageBytes)
	w.lull("run", "a", "-d", "-t", "--name", "count", "--", "sh", "-c", "stty -icanon -echo; printf '> '; head -n 1 | wc -c")
	Equal(t, w.ask("a", largest, "--session", "count"), fmt.Sprint(len(largest)+1))
	w.lull("run", "a", "-d", "-t", "--name", "lines", "--", "sh", "-c", "printf '> '; cat")
	w.refused(1, []string{"send", "a", "--session", "lines", largest}, "undelivered", "4094 bytes")
}

func TestAConversationOutlivesItsHostAndItsSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "project")
	const gated = "until [ -e %s ]; do sleep 0.05; done; echo %[1]s | tee -a ran"
	Equal(t, w.lull("send", "a", fmt.Sprintf(gated, "first")), "message 1 to shell is delivered")
	Contains(t, w.lull("send", "a", "echo second | tee -a ran"), "message 2 to shell is queued: an earlier message")

	// Both are answered while there is no host.
	w.kill(w.host().PID)
	w.onHost("touch project/first; timeout 20 sh -c 'until grep -qs second project/ran; do sleep 0.05; done'")
	Equal(t, w.outline("a"), "delivered queued")
	w.lull("host", "start")
	w.eventually("both replies are recorded", func() bool { return len(w.conversation("a")) == 4 })
	past := w.outline("a")
	Contains(t, past, "answered answered 1:", "first", "second")

	w.refused(1, []string{"send", "a", "--wait", "--timeout", "2s", fmt.Sprintf(gated, "third")}, " 2s")
	w.outlineBecomes("a", past+" delivered")
	w.lull("host", "stop")
	Equal(t, w.outline("a"), past+" delivered")
	Equal(t, w.host().Running, false)
	follower := w.command(words("conversation a --follow --json")...)
	lines := bufio.NewScanner(Must(follower.StdoutPipe()))
	OK(t, follower.Start())
	w.onHost("touch project/third")
	w.lull("wake", "a")
	for m := (api.Message{}); m.Text != "third"; {
		Equal(t, lines.Scan(), true)
		OK(t, json.Unmarshal(lines.Bytes(), &m))
	}
	Equal(t, w.onHost("cat project/ran"), "first\nsecond\nthird")

	// A fork has a conversation of its own, and a new run gets none of the last one's messages.
	past += " answered 5:third"
	w.lull("send", "a", "while :; do echo .; sleep 0.2; done")
	w.lull("send", "a", "echo never >>ran")
	w.lull(words("fork a b --isolated")...)
	Equal(t, w.outline("b"), "")
	w.lull("restart", "a")
	past += " unanswered undelivered"
	w.outlineBecomes("a", past)
	Equal(t, w.ask("a", "wc -l <ran"), "3")
	w.lull("send", "a", "sleep 1000")
	w.lull("rm", "--force", "a")
	for lines.Scan() {
	}
	OK(t, follower.Wait())
	Equal(t, w.outline("a"), past+" answered 9:3 unanswered")
	Contains(t, w.lull("conversation", "a"), "to shell (undelivered: the s", "\n    echo never >>ran\n")
	w.refused(1, words("send a hello"), "it is deleted", "lull repair a")
	w.lull("repair", "a")
	Equal(t, w.ask("a", "echo again"), "again")
	Equal(t, w.outline("a"), past+" answered 9:3 unanswered answered 12:again")
	w.lull("rm", "--force", "a")
	w.lull("prune")
	w.refused(1, words("conversation a"), "there is no sandbox")
}

// standInAgent reports its status and tells its words, as a coding agent and its hooks do.
const standInAgent = `
import base64, json, os, subprocess, time
def report(state, text=""): print(f"\x1b]7501;state={state}:app=stand-in:msg={base64.b64encode(text.encode()).decode()}\a", end="", flush=True)
def tell(kind, text): subprocess.run(["/dev/lull-guest", "tell", str(os.getpid()), kind, "text"], input=json.dumps({"text": text}), text=True)
report("idle")
while prompt := input("> "):
    report("working")
    tell("prompt", prompt)
    if prompt == "ask":
        report("blocked", "may I?\x1b[2J")
        prompt = input()
        report("working")
    if prompt == "think": time.sleep(1000)
    if prompt == "die": os._exit(1)
    tell("reply", "\x1b]0;title\a" + prompt.upper())
    report("done")`

func TestAProgramThatReportsItsStatusIsAnAgent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lull("create", "a")
	w.lull("exec", "a", "--", "sh", "-c", `printf %s "$0" >agent.py`, standInAgent)
	w.ask("a", "python3 agent.py")
	w.agentIs("a", api.Ready)
	w.lull("send", "a", "ask")
	w.agentIs("a", api.Waiting)
	Equal(t, *w.inspect("a").Agent, api.AgentStatus{Name: "stand-in", Connected: true, Activity: api.Waiting, Needs: "may I?␛[2J"})
	queue := func() {
		Equal(t, Must(w.api.Send(w.ctx, "a", api.SendRequest{Text: "next"})).Message.State, api.MessageQueued)
	}
	queue()
	w.lull("hibernate", "a")
	Equal(t, w.inspect("a").Agent.Connected, false)
	Contains(t, w.lull("conversation", "a"), "(delivered: stand-in is waiting for you: may I?")

	term := w.onTerminal("attach", "a")
	term.shows("> ask")
	term.press("yes\r")
	w.eventually("both are answered", func() bool { return len(w.conversation("a")) == 6 })
	term.press("by hand\r")
	w.eventually("what is typed is recorded", func() bool { return len(w.conversation("a")) == 8 })
	Contains(t, w.outline("a"), "3:␛]0;title␇YES 4:␛]0;title␇NEXT 0:by hand 7:␛]0;title␇BY HAND")

	// The shell is a shell again once the agent has died.
	w.refused(1, words("send a --wait die"), "the turn was interrupted")
	Equal(t, w.inspect("a").Agent, nil)
	Equal(t, w.ask("a", "echo back"), "back")
	w.ask("a", `printf '\e]7501;state=working\a'`)
	Equal(t, w.ask("a", "echo not stuck"), "not stuck")

	w.ask("a", "python3 agent.py")
	w.lull("send", "a", "ask")
	for range api.MaxOpenMessages - 1 {
		queue()
	}
	w.refused(1, words("send a more"), "32 earlier ones")
}

func TestBadMessagesAreRefusedAndWakeNothing(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	w.refused(2, words("send a"), "TEXT")
	w.refused(2, []string{"send", "a", " \n"}, "empty")
	w.refused(2, []string{"send", "a", "\xff"}, "UTF-8")
	w.refused(2, []string{"send", "a", strings.Repeat("x", api.MaxMessageBytes+1)}, "at most 64", "lull cp")
	w.refused(2, words("send a --timeout soon hello"), "--timeout")
	w.refused(1, words("send a --session other hello"), "no session")
	w.refused(1, words("send b hello"), "no sandbox")
	Equal(t, w.lull("conversation", "a", "--json"), "[]")
	Equal(t, w.inspect("a").State, api.Stopped)
}

func TestAnAgentThatWaitsIsAnnouncedAndDozes(t *testing.T) {
	w := newWorld(t)
	w.lull("config", "set", "notify.command", `printf '%s|%s\n' >>~/told "$LULL_SANDBOX"`)
	w.lull("create", "a", "--idle", "2s")
	w.lull("exec", "a", "--", "sh", "-c", `printf %s "$0" >agent.py`, standInAgent)
	w.ask("a", "python3 agent.py")
	events := Must(w.api.Events(w.ctx, "a"))
	defer func() { _ = events.Close() }()
	w.lull("send", "a", "ask")
	for e := (api.Event{}); e.Activity != api.Waiting; {
		if e = Must(events.Next()); e.Activity == api.Waiting {
			Equal(t, e.Message, "may I?␛[2J")
		}
	}
	w.dozes("a", api.Hibernated)
	w.lull("host", "stop")
	Contains(t, w.lull("ls"), "hibernated (waiting)")

	term := w.onTerminal("attach", "a")
	term.shows("> ask")
	term.press("yes\rthink\r")
	w.agentIs("a", api.Working)
	w.staysAwake("a", "its agent's turn")
	Equal(t, w.onHost("cat told"), "a|a is waiting for you: may I?␛[2J")
}
