package e2e

import (
	"fmt"
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

// draws is a program that was running before the fork. It answers with each kind of value that it
// can get from its kernel, and one that it has had all along.
const draws = `
import os, socket, subprocess
kept, server = os.urandom(8).hex(), socket.create_server(("127.0.0.1", 7002))
device = open("/dev/urandom", "rb", buffering=0)
while True:
    caller = server.accept()[0]
    proc = lambda name: open("/proc/sys/kernel/random/" + name).read().strip()
    child = subprocess.check_output(["python3", "-c", "import ctypes; c = ctypes.CDLL(None); c.getauxval.restype = ctypes.c_void_p; print(ctypes.string_at(c.getauxval(25), 16).hex())"], text=True)
    values = [kept, os.urandom(16).hex(), device.read(16).hex(), proc("uuid"), proc("boot_id"), child.strip(), socket.gethostname()]
    print(values[-1], flush=True)
    caller.send(" ".join(values).encode() + b"\n")`

func TestForksShareAMomentAndNoRandomValue(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start", "--env", "COLOUR=teal")
	w.lull("run", "a", "-d", "--name", "draws", "--", "python3", "-c", draws)
	w.lull("run", "a", "-dt", "--name", "editor", "--", "sh", "-c", "echo on the screen; exec cat")
	w.lull("port", "add", "a", "0:7002")
	ask := func(name string) []string {
		return words(w.sh(name, "until head -1 </dev/tcp/127.0.0.1/7002; do sleep 0.02; done 2>/dev/null"))
	}
	first := ask("a")
	w.sh("a", "echo before > /workspace/file")
	forks := decode[[]api.Sandbox](w, "fork", "a", "try", "--count", "8")
	Equal(t, len(forks), 8)
	forks = append(forks, decode[api.Sandbox](w, "inspect", "a"), decode[[]api.Sandbox](w, "fork", "try-1", "deeper")[0])
	seen := map[string]string{}
	for _, s := range forks {
		values := ask(s.Name)
		Equal(t, fmt.Sprint(s.State, values[0], values[6]), fmt.Sprint(api.Running, first[0], s.Name))
		for _, value := range append(values[1:], s.ID) {
			Equal(t, seen[value], "")
			seen[value] = s.Name
		}
		Equal(t, w.sh(s.Name, "hostname >> file; getent hosts $(hostname) >/dev/null; echo $COLOUR | cat file - | xargs"), "before "+s.Name+" teal")
		Equal(t, w.lull("logs", s.Name, "draws")+"\n"+w.lull("screen", s.Name, "editor"), "a\n"+s.Name+"\non the screen")
		Equal(t, len(s.Ports) > 0, s.Name == "a")
	}
	// A wake is no fork.
	bootID := ask("try-2")[4]
	w.lull("rm", "-f", "a")
	w.lull("host", "stop")
	Equal(t, ask("try-2")[4], bootID)
	w.lull("kill", "try-2", "draws")
	Equal(t, ask("try-3")[0], first[0])
	w.checkHistory("try-3")

	w.lull("fork", "try-3", "cold", "--disk-only")
	Equal(t, w.sh("cold", "! pgrep python3; tail -1 file")+w.lull("sessions", "cold", "--json"), "try-3[]")
	w.lull("stop", "cold")
	Equal(t, decode[[]api.Sandbox](w, "fork", "cold", "colder")[0].State, api.Stopped)
	w.refused(1, words("fork cold try --count 9"), "already a sandbox named try-1")
	w.refused(2, words("fork cold x --count 65"), "1 to 64")
	w.refused(2, words("fork cold x --worktree"), "shares no folder")
	w.refused(2, words("fork try-3 x --workspace dir"), "--disk-only")
	w.refused(1, words("fork a x"), "deleted")
	w.refused(1, words("inspect try-9"), "no sandbox")
}

func TestAForkKeepsItsAccessAndLosesItsConnections(t *testing.T) {
	w := newWorld(t)
	listener, rule := loopbackListener(t)
	w.give(hush, "secret", "set", "TOKEN", "--host", "a.test")
	w.lull("create", "a", "--start", "--allow", rule, "--secret", "TOKEN")
	c := w.startChat("chat", listener)
	c.say("one")
	c.hears("one")
	w.lull("point", "take", "a", "--memory")
	w.lull("fork", "a", "b")
	w.eventually("the fork hears that the connection is not its own", func() bool { return strings.Contains(w.lull("logs", "b", "chat"), "ended:") })
	c.say("two")
	c.hears("two")
	Equal(t, w.variable("b", "TOKEN"), w.variable("a", "TOKEN"))
	Contains(t, w.lull("net", "show", "b"), rule)
	w.lull("secret", "revoke", "a", "TOKEN")
	Equal(t, fmt.Sprint(w.inspect("a").Secrets, w.inspect("b").Secrets), "[] [TOKEN]")
	w.lull("point", "revert", "a", "p1")
	c.endsSoon()
	Equal(t, w.variable("a", "TOKEN"), "")
	w.assertNoValue()
}

func TestForksOfAProject(t *testing.T) {
	forRootAndOwner(t, "--local node_modules", func(w *world, asOwner func(string) string) {
		const git = "git -c user.name=a -c user.email=a@localhost "
		w.refused(2, words("fork a b"), "which folder", "--worktree")
		w.refused(2, words("fork a b --worktree"), "not the top of a git repository")
		asOwner(`git init -qb main; mkdir src; echo one > src/a; echo gone > old; printf 'build\nforced\n' > .gitignore; echo x > forced
			git add .; git add -f forced; ` + git + `commit -qm first; echo unsaved >> src/a; echo new > untracked; echo made > build`)
		w.sh("a", "touch node_modules/local")
		w.lull("run", "a", "-d", "--workdir", "src", "--", "sh", "-c", "mkfifo /lines; exec 3>>a 4<>/lines; while read -r line <&4; do echo $line >&3; echo $line > here; done")
		say := func(name string) {
			w.sh(name, "until test -p /lines; do sleep 0.01; done; hostname > /lines; until grep -qs $(hostname) src/here; do sleep 0.01; done")
		}
		say("a")
		for _, s := range decode[[]api.Sandbox](w, "fork", "a", "try", "--count", "2", "--worktree") {
			say(s.Name)
			Equal(w, w.sh(s.Name, "git branch --show-current | cat - src/a build node_modules/local | xargs"), s.Name+" one unsaved a "+s.Name+" made")
			Equal(w, s.Workspace, w.dir+"/lull-workspaces/"+s.Name)
		}
		Equal(w, asOwner("git branch --format='%(refname:short)' | cat - src/a | xargs"), "main one unsaved a")

		w.sh("try-1", `rm old; echo y > forced; echo z > build; printf 'text\033]0;title\a\n' > added; git add -A; `+git+"commit -qm idea; git init -q nested; echo added >> .git/info/exclude")
		w.lull("hibernate", "try-1")
		diffs := decode[[]api.Diff](w, "diff", "a")
		Equal(w, fmt.Sprint(diffs[0].Files, diffs[1].Files), "[{added 1 0 false} {forced 1 1 false} {old 0 1 false} {src/a 1 0 false} {src/here 1 1 false}] [{src/a 1 0 false} {src/here 1 1 false}]")
		Contains(w, w.lull("diff", "--stat"), "try-1: 5 files, +4 -3", "try-2: 2 files")
		Equal(w, w.inspect("try-1").State, api.Hibernated)
		w.onHost(fmt.Sprintf("cd project; HOME=%s LULL_HOME=%s %s diff try-2 | git apply", w.dir, w.home, w.program))
		Equal(w, asOwner("cat src/here"), "try-2")

		// With no folder, it keeps its programs and has a /workspace of its own.
		w.lull("fork", "a", "alone", "--isolated")
		w.sh("alone", "test -p /lines; pgrep -f mkfifo; test ! -e untracked; echo mine > file")
		w.lull("hibernate", "alone")
		w.sh("alone", "echo more >> file")
		w.lull("restart", "alone")
		Equal(w, w.sh("alone", "xargs < file")+asOwner("test ! -e file"), "mine more")
		w.refused(1, words("diff alone"), "not a fork with a checkout")

		w.lull("rm", "-f", "try-1")
		w.refused(1, words("fork a try-1 --worktree"), "is not empty")
		w.refused(1, words("fork a main --worktree"), "already has a branch main")
		Equal(w, len(decode[[]api.Diff](w, "diff")[0].Files), 2)
		for _, name := range words("a alone try-2") {
			w.lull("rm", "-f", name)
		}
		Equal(w, w.leftovers()+w.onHost("ls -A lull-workspaces | xargs"), "try-1 try-2")
	})
}
