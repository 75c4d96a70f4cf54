package e2e

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	. "lull/internal/testkit"
)

func TestHibernateLeavesNoProcessAndWakesWhole(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	Contains(t, w.sh("a", "cat /etc/os-release; git --version; curl --version; sudo -n true; ls /etc/ssl/certs/ca-certificates.crt"), "Debian", "git version")
	intact := w.startMarker("a")
	w.lull("hibernate", "a")
	Equal(t, fmt.Sprint(w.processes()), fmt.Sprint([]process{{w.host().PID, "lull-host"}}))
	w.lull("host", "stop")
	Equal(t, len(w.processes()), 0)
	Equal(t, w.inspect("a").MemoryBytes, 0)
	w.lull("wake", "a")
	intact()
}

func TestEveryVerbInEveryStateFollowsTheTable(t *testing.T) {
	w := newWorld(t)
	reach := map[api.State][]api.Verb{
		api.Running: {api.Start}, api.Stopped: {api.Stop}, api.Paused: {api.Start, api.Pause},
		api.Asleep: {api.Start, api.Sleep}, api.Hibernated: {api.Start, api.Hibernate},
	}
	w.lull("create", "a")
	for from, path := range reach {
		for _, verb := range []api.Verb{api.Start, api.Pause, api.Resume, api.Sleep, api.Hibernate, api.Wake, api.Stop, api.Restart, api.Reset, api.Rebuild} {
			w.do("a", path...)
			before := Must(w.api.History(w.ctx, "a"))
			offered := slices.Contains(Must(w.api.Get(w.ctx, "a")).Actions, verb)
			after, err := w.api.Do(w.ctx, "a", verb)
			added := Must(w.api.History(w.ctx, "a"))[len(before):]
			rule, allowed := lifecycle.Plan(verb, from)
			Equal(t, offered, len(added) > 0)
			switch {
			case !allowed:
				Equal(t, api.AsError(err).Code, api.CodeWrongState)
				Equal(t, len(added), 0)
				// The hint is a command that works.
				w.lull(words(api.AsError(err).Hint)[1:]...)
			case rule.Action == lifecycle.Nothing:
				OK(t, err)
				Equal(t, after.State, from)
			default:
				OK(t, err)
				Equal(t, fmt.Sprint(added[0].From, added[0].To, added[1].To, after.State, after.Reason), fmt.Sprint(from, rule.Via, rule.To, rule.To, "user_"+string(verb)))
				Equal(t, added[1].Actor, w.onHost("id -un"))
			}
		}
	}
}

func TestUnsyncedEditsOutliveFiftyCycles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "project", "--start")
	random, files := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	verify := func() {
		t.Helper()
		var want []string
		for path, text := range files {
			want = append(want, fmt.Sprintf("%x  %s", sha256.Sum256([]byte(text)), path))
		}
		got := strings.Split(w.sh("a", `find / /tmp /workspace -maxdepth 1 -name 'edit-*' -exec sha256sum {} +`), "\n")
		Equal(t, fmt.Sprint(slices.Sorted(slices.Values(got))), fmt.Sprint(slices.Sorted(slices.Values(want))))
	}
	for cycle := range 50 {
		for _, doze := range [][]api.Verb{{api.Pause, api.Resume}, {api.Sleep, api.Wake}, {api.Hibernate, api.Wake}} {
			var script strings.Builder
			for _, dir := range []string{"/", "/tmp/", "/workspace/"} {
				pick := func() string { return dir + "edit-" + strconv.Itoa(random.IntN(6)) }
				from, to, gone, grown, text := pick(), pick(), pick(), pick(), fmt.Sprint(cycle, "-", random.Uint64())
				if _, ok := files[from]; ok && from != to {
					fmt.Fprintf(&script, "os.rename(%q, %q)\n", from, to)
					files[to] = files[from]
					delete(files, from)
				}
				if _, ok := files[gone]; ok {
					fmt.Fprintf(&script, "os.unlink(%q)\n", gone)
					delete(files, gone)
				}
				fmt.Fprintf(&script, "open(%q, 'a').write(%q)\n", grown, text)
				files[grown] += text
			}
			w.lull("exec", "a", "--", "python3", "-Sc", "import os\n"+script.String())
			w.do("a", doze...)
		}
		verify()
	}
	w.do("a", api.Stop, api.Start)
	verify()
	for path := range maps.Keys(files) {
		if name, ok := strings.CutPrefix(path, "/workspace/"); ok {
			Equal(t, string(Must(os.ReadFile(filepath.Join(w.dir, "project", name)))), files[path])
		}
	}
}

func TestStopLetsProgramsFinishEvenWhenDozing(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	for _, doze := range []string{"start", "pause", "sleep", "hibernate"} {
		w.sh("a", `mkfifo /ready; bash -c 'trap "sleep 0.1; echo `+doze+` >> /goodbye; exit" TERM; echo >/ready; sleep 600 & wait' & cat /ready; rm /ready`)
		w.lull(doze, "a")
		w.lull("shutdown", "a", "-y")
		w.is("a", api.Stopped, "user_stop")
	}
	Equal(t, w.sh("a", "xargs </goodbye; pgrep -c sleep || true"), "start pause sleep hibernate\n0")
}

func TestStopKillsWhatIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lull("create", "a")
	w.sh("a", `trap '' TERM; sleep 600 &`)
	began := time.Now()
	w.lull("stop", "a")
	if took := time.Since(began); took < lifecycle.ShutdownGrace {
		t.Fatal("the program had only", took)
	}
	Equal(t, len(w.processes()), 1)
}

func TestResetAndRemoveSpareTheWorkspace(t *testing.T) {
	w := newWorld(t)
	first := decode[api.Sandbox](w, "create", "a", "--workspace", "deep/project")
	w.sh("a", "echo mine > file; echo lost > /file; rm /etc/issue")
	w.lull("hibernate", "a")
	w.lull("reset", "a", "--yes")
	w.is("a", api.Stopped, "user_reset")
	Equal(t, w.sh("a", "cat file; test ! -e /file; test -e /etc/issue"), "mine")

	w.lull("rm", "a", "--yes")
	w.is("a", api.Deleted, "user_remove")
	Equal(t, w.onHost("cat deep/project/file; find store/*/disks store/consoles -mindepth 1"), "mine")
	Contains(t, w.lull("history", "a"), "user_reset", "deleting")
	w.refused(1, words("start a"), "it is deleted", "lull repair a")

	second := decode[api.Sandbox](w, "create", "a")
	Equal(t, w.inspect("a").ID, second.ID)
	Equal(t, w.inspect(first.ID).State, api.Deleted)
	Equal(t, w.lull("prune", "--older-than", "1d"), "dropped 0 records")
	Equal(t, w.lull("prune"), "dropped 1 record")
	w.refused(1, []string{"history", first.ID}, "there is no sandbox")
}

func TestMainCommandEndsTheRun(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "ok", "--env", "WORD=hello", "--start", "--", "sh", "-c", "echo $WORD; echo run >> /runs")
	w.lull("wait", "ok", "--state", "completed")
	w.is("ok", api.Completed, api.ReasonMainExited)
	Equal(t, programsPart(w.lull("console", "ok")), "hello")
	for range 2 {
		Equal(t, w.sh("ok", "cat /runs"), "run")
		w.lull("stop", "ok")
	}
	w.lull("start", "ok")
	w.lull("wait", "ok", "--state", "completed")
	Equal(t, w.sh("ok", "wc -l </runs"), "2")

	w.lull("create", "missing", "--start", "--", "no-such-program")
	w.refused(1, words("wait missing --state completed"), "missing is failed")
	Equal(t, *w.inspect("missing").ExitCode, 127)
	Contains(t, w.lull("console", "missing"), "no-such-program: command not found")

	// Its exit is heard by whichever host is there at the time.
	w.lull("create", "late", "--start", "--", "sh", "-c", "mkfifo /go; echo before; read x </go; echo after; exit 3")
	w.sh("late", "until [ -p /go ]; do sleep 0.01; done")
	w.lull("host", "stop")
	w.lull("wake", "late")
	follow := make(chan result)
	go func() { follow <- w.try("console", "late", "--boot", "2", "--follow") }()
	w.try("exec", "late", "sh", "-c", "echo >/go")
	w.lull("wait", "late", "--state", "failed")
	followed := <-follow
	followed.stdout = programsPart(followed.stdout)
	Equal(t, followed, result{stdout: "before\nafter\n"})
	Contains(t, w.lull("ls", "--all"), "failed (exit 3)")

	w.lull("create", "stopped", "--start", "--", "sleep", "600")
	w.lull("stop", "stopped")
	w.is("stopped", api.Stopped, "user_stop")
}

func TestCrashIsNotAnEnd(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	for _, victim := range []string{subject.kernel, "lull-keeper"} {
		w.sh("a", "echo "+victim+" >> /kept"+subject.flush)
		inFlight := Must(w.api.Start(w.ctx, "a", api.StreamRequest{ExecRequest: api.ExecRequest{Argv: words("sleep 600")}}))
		w.kill(w.only(victim))
		_, err := inFlight.Wait(w.ctx, os.Stdout, os.Stderr)
		Contains(t, fmt.Sprint(err), "ended before the command did")
		w.lull("wait", "a", "--state", "stopped")
		Contains(t, w.lull("ls"), "stopped (vm_crashed)")
	}
	Equal(t, w.sh("a", "xargs </kept"), subject.kernel+" lull-keeper")

	intact := w.startMarker("a")
	w.lull("sleep", "a")
	w.kill(w.only("lull-keeper"))
	w.lull("wait", "a", "--state", "hibernated")
	intact()
}

func TestFullDiskFailsTheSaveAndNothingElse(t *testing.T) {
	w := onOwnFileSystem(t, 160, "mkfs.ext4 -q -m 0")
	w.lull("create", "a", "--start")
	w.lull("create", "spare", "--start")
	intact := w.startMarker("a")
	w.lull("exec", "a", "python3", "-c", "import os, time; data = os.urandom(60 << 20); os.fork() or time.sleep(600)")
	w.sh("a", "echo old > /tmp/file")
	leave := func(mib int) {
		w.onHost(fmt.Sprintf("fill() { cat /dev/zero >> store/filler 2>/dev/null || true; }; fill; sync -f store; fill; truncate -s -%dM store/filler", mib))
	}
	// With no room at all, and then with room that runs out during the save.
	for _, mib := range []int{0, 20} {
		for _, verb := range []string{"hibernate", "sleep"} {
			leave(mib)
			w.refused(1, []string{verb, "a"}, "no space left", "free some space")
			w.is("a", api.Running, verb+"_failed")
			if mib < subject.runningRoomMiB {
				leave(subject.runningRoomMiB)
			}
			intact()
		}
	}
	w.onHost("head -c 30M /dev/zero > file")
	leave(subject.runningRoomMiB)
	w.refused(1, words("cp file a:/tmp"), "no space left", "free some space")
	Equal(t, w.sh("a", "cat /tmp/file; ls -A /tmp"), "old\nfile")
	leave(subject.runningRoomMiB)
	w.lull("run", "a", "-dt", "--", "sh", "-c", "echo shown; exec cat")
	w.sh("a", "until pgrep -x cat; do :; done")
	w.lull("pause", "a")
	Equal(t, w.lull("screen", "a"), "shown")
	w.refused(1, words("hibernate a"), "no space left")
	w.is("a", api.Paused, "hibernate_failed")
	w.lull("rm", "--force", "spare")

	w.onHost("rm store/filler")
	w.lull("hibernate", "a")
	w.lull("host", "stop")
	intact()
	w.checkHistory("a")
	w.is("spare", api.Deleted, "user_remove")
}

// checkHistory fails unless each transition begins where the last one ended.
func (w *world) checkHistory(name string) {
	w.Helper()
	var state api.State
	for _, t := range Must(w.api.History(w.ctx, name)) {
		Equal(w, t.From, state)
		state = t.To
	}
	Equal(w, state, Must(w.api.Get(w.ctx, name)).State)
}

func TestIdleSandboxIsCheap(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "project", "--start")
	for _, verb := range []string{"start", "hibernate"} {
		w.lull(verb, "a")
		w.sh("a", "true")
		// gVisor gives back what it used to start once the guest has been idle a moment.
		time.Sleep(1500 * time.Millisecond)
		memory, before := w.cost()
		time.Sleep(2 * time.Second)
		_, after := w.cost()
		t.Logf("after %s: %.1f MiB, and %v of CPU in 2 s", verb, float64(memory)/(1<<20), after-before)
		if memory > subject.idleMiB<<20 || after-before > subject.idleCPU {
			t.Fail()
		}
	}
}

// cost adds up the sandboxes' private memory, page tables, guest memory and CPU time.
func (w *world) cost() (bytes int64, cpu time.Duration) {
	field := func(text []byte, name string) (kib int64) {
		_, rest, _ := strings.Cut(string(text), "\n"+name+":")
		_, _ = fmt.Sscan(rest, &kib)
		return kib << 10
	}
	for _, p := range w.processes() {
		if p.name == "lull-host" {
			continue
		}
		proc := fmt.Sprint("/proc/", p.pid)
		bytes += field(Must(os.ReadFile(proc+"/smaps_rollup")), "Pss_Anon") + field(Must(os.ReadFile(proc+"/status")), "VmPTE")
		for _, task := range Must(filepath.Glob(proc + "/task/*/schedstat")) {
			cpu += time.Duration(Must(strconv.ParseInt(words(string(Must(os.ReadFile(task))))[0], 10, 64)))
		}
	}
	seen := map[uint64]bool{}
	for _, fd := range Must(filepath.Glob(fmt.Sprint("/proc/", w.only(subject.kernel), "/fd/*"))) {
		var st syscall.Stat_t
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, "/memfd:") && syscall.Stat(fd, &st) == nil && !seen[st.Ino] {
			seen[st.Ino], bytes = true, bytes+st.Blocks*512
		}
	}
	return bytes, cpu
}
