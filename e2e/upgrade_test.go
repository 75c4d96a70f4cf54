package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"lull/api"
	"lull/internal/build"
	"lull/internal/launch"
	. "lull/internal/testkit"
)

const newerBuild = "0000000000newer0"

// newerProgram is a lull of a later commit, whose guest differs by a byte at its end.
var newerProgram = sync.OnceValue(func() string {
	dir, programs := Must(os.MkdirTemp(scratch, "newer-")), filepath.Join(Root(), "cmd", "lull", "programs")
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o644); err != nil {
			panic(err)
		}
		return filepath.Join(dir, name)
	}
	replace := map[string]string{}
	for name, data := range map[string][]byte{
		"id": []byte(newerBuild), "committed": []byte("9999999999\n"), build.Guest: append(Must(os.ReadFile(filepath.Join(programs, build.Guest))), 0),
	} {
		replace[filepath.Join(programs, name)] = write(name, data)
	}
	overlay, newer := write("overlay.json", Must(json.Marshal(map[string]any{"Replace": replace}))), filepath.Join(dir, "lull")
	link := exec.Command("scripts/go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-overlay", overlay, "-o", newer, "./cmd/lull")
	link.Dir, link.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := link.CombinedOutput(); err != nil {
		panic(fmt.Sprint(err, string(output)))
	}
	// Its commit must count for more than the age of its file.
	if err := os.Chtimes(newer, time.Time{}, time.Unix(1, 0)); err != nil {
		panic(err)
	}
	return newer
})

// twoBuilds returns one user, with the usual lull and with a newer one. The store has its own
// builds, since a host removes those that it does not need.
func twoBuilds(t *testing.T) (older, newer *world) {
	older = newWorld(t)
	older.lull("host", "stop")
	older.onHost("rm store/builds")
	copied := *older
	copied.program = newerProgram()
	return older, &copied
}

func TestNewerLullTakesOverAndWakesWhatTheOlderSaved(t *testing.T) {
	older, newer := twoBuilds(t)
	checks, histories := map[string]func(){}, map[string]string{}
	for _, name := range words("start pause sleep hibernate") {
		older.lull("create", name, "--idle", "never")
		checks[name] = older.startMarker(name)
		older.lull(name, name)
		histories[name] = older.lull("history", name)
	}
	term := older.onTerminal("shell", "start")
	term.press("mkfifo /gate; echo at the $((6*7))nd gate; cat /gate\r")
	term.shows("42nd gate")
	first := older.host()

	for _, look := range words("ls usage metrics doctor") {
		newer.lull(look)
	}
	Contains(t, newer.lull("host", "status"), fmt.Sprint("pid ", first.PID), "older build")
	Equal(t, len(newer.inspect("start").RestartBrings), 0)

	newer.eventually("a command replaces the host", func() bool {
		var commands sync.WaitGroup
		for _, w := range []*world{newer, older, newer} {
			commands.Go(func() {
				if r := w.try("host", "start"); r.code != 0 {
					t.Error(r)
				}
			})
		}
		commands.Wait()
		return newer.host().Build == newerBuild
	})
	launch.AwaitExit(first.PID)
	second := newer.host()
	for name, history := range histories {
		Equal(t, newer.lull("history", name), history)
	}
	newer.sh("start", "echo seen with no key > /gate")
	term.shows("seen with no key")
	term.detach()

	for name, intact := range checks {
		intact()
		s := newer.inspect(name)
		Equal(t, fmt.Sprint(s.Build, s.RestartBrings), first.Build+"[newer_guest]")
	}
	Equal(t, older.host().PID, second.PID)

	// The old build stays for as long as saved memory needs it, and no longer.
	newer.lull("point", "take", "hibernate", "--memory")
	for name := range checks {
		newer.lull("restart", name)
		s := newer.inspect(name)
		Equal(t, fmt.Sprint(s.Build, s.RestartBrings), newerBuild+"[]")
	}
	buildsAfterAStart := func() string {
		newer.lull("host", "stop")
		newer.onHost("touch -d yesterday store/builds/*")
		newer.lull("host", "start")
		return newer.onHost("ls store/builds | wc -l")
	}
	Equal(t, buildsAfterAStart(), "2")
	newer.lull("point", "revert", "hibernate", "p1", "--yes")
	checks["hibernate"]()
	Equal(t, newer.inspect("hibernate").Build, first.Build)
	newer.lull("rm", "--force", "hibernate")
	Equal(t, buildsAfterAStart(), "1")
}

func TestUpgradeWaitsForWorkInFlight(t *testing.T) {
	older, newer := twoBuilds(t)
	older.lull("create", "a", "--idle", "never")
	older.sh("a", "mkfifo /gate")
	pid, ended := older.host().PID, make(chan result)
	go func() { ended <- older.try("exec", "a", "--", "sh", "-c", "touch /begun; cat /gate; exit 7") }()
	older.eventually("the command has begun", func() bool { return older.try("exec", "a", "--", "test", "-e", "/begun").code == 0 })
	Contains(t, newer.lull("host", "start"), fmt.Sprint("pid ", pid), "older build")
	newer.sh("a", "echo whole > /gate")
	Equal(t, <-ended, result{stdout: "whole\n", code: 7})

	// A stop goes on with no caller, for as long as a program is slow to end.
	older.lull("run", "a", "-d", "--", "sh", "-c", "trap 'sleep 3; echo clean > /last; exit' TERM; touch /trapped; sleep 999 & wait")
	older.sh("a", "until [ -e /trapped ]; do sleep 0.05; done")
	stop := older.command("stop", "a")
	OK(t, stop.Start())
	older.lull("wait", "a", "--state", "stopping,stopped")
	_, _ = stop.Process.Kill(), stop.Wait()
	newer.eventually("a command replaces the host", func() bool { return decode[api.HostStatus](newer, "host", "start").Build == newerBuild })
	newer.is("a", api.Stopped, "user_stop")
	Equal(t, newer.sh("a", "cat /last"), "clean")
}

func TestUnrestorableMemoryIsToldOnceAndKept(t *testing.T) {
	w := newWorld(t)
	id := decode[api.Sandbox](w, "create", "a").ID
	w.sh("a", "echo kept > /file")
	intact := w.startMarker("a")
	inImage := func(script string) string { return w.onHost("cd " + inStore("disks/"+id) + "; " + script) }
	flip := func(file string, offset int) string {
		return fmt.Sprintf("printf 'not what was saved' | dd bs=1 seek=%d conv=notrunc status=none of=%s", offset, file)
	}
	sum := "find " + subject.moment + " -type f | sort | xargs cksum"
	for _, c := range []struct{ damage, why string }{
		{flip(subject.state, 70000), subject.state + " is damaged"},
		{"truncate -s -4096 " + subject.pages, subject.pages + " is damaged"},
		{flip(subject.pages, subject.usedPage), subject.pages + " is damaged"},
		{"rm " + subject.index, subject.index + " is missing"},
		{"truncate -s 20 memory/manifest.json", "manifest.json is damaged"},
		{`sed -i 's/"cpu_features":"/&some_vector_unit,/' memory/manifest.json`, "CPU with features that this one lacks: some_vector_unit"},
		{`sed -i 's/"build":"/&gone/' memory/manifest.json`, "lull-keeper is missing"},
	} {
		w.lull("hibernate", "a")
		sums := inImage(fmt.Sprintf("mkdir %s/whole; cp -r %s %[1]s/whole; %[3]s; %[4]s", w.dir, subject.moment, c.damage, sum))
		w.refused(1, words("wake a"), c.why, "lull restart a")
		w.is("a", api.Hibernated, "wake_failed")
		Contains(t, w.inspect("a").Unrestorable, c.why)
		Contains(t, w.lull("console", "a", "--steps"), "✕", c.why)
		told := w.lull("history", "a") + w.lull("console", "a", "--list")
		w.refused(1, words("wake a"), c.why, "lull restart a")
		w.lull("host", "stop")
		w.refused(125, words("exec a true"), c.why, "lull restart a")
		Equal(t, w.lull("history", "a")+w.lull("console", "a", "--list"), told)
		Equal(t, inImage(sum), sums)
		inImage(fmt.Sprintf("cp -r %s/whole/* .; rm -r %[1]s/whole", w.dir))
		intact()
		Equal(t, w.inspect("a").Unrestorable, "")
	}

	w.lull("hibernate", "a")
	inImage("echo >> " + subject.state)
	w.refused(1, words("wake a"), "damaged")
	w.lull("restart", "a")
	Equal(t, w.sh("a", "cat /file")+w.inspect("a").Unrestorable, "kept")
}

func TestVerifyReadsEveryPageAndWakesNothing(t *testing.T) {
	w := newWorld(t)
	Contains(t, w.lull("doctor", "--verify"), "no saved memory")
	folders := map[string]string{}
	// Only gVisor has ever saved with no checksum.
	for _, s := range [][2]string{{"good", subject.name}, {"rotten", subject.name}, {"old", "gvisor"}} {
		name, engine := s[0], s[1]
		folders[name] = "store/" + engine + "/disks/" + decode[api.Sandbox](w, "create", name, "--start", "--engine", engine).ID + "/"
	}
	// That much is written and read past the page cache.
	w.sh("rotten", "head -c 40M /dev/urandom > /dev/shm/data")
	w.lull("point", "take", "good", "--memory")
	w.lull("host", "stop")
	Contains(t, w.lull("doctor", "--verify", "rotten"), "as they were saved")

	// A failing disk changes no file's time.
	const rot = `rot() { touch -r $1 time; printf rotten | dd of=$1 bs=1 seek=$(($(stat -c %s $1) - $2)) conv=notrunc status=none; touch -r time $1; }; `
	w.onHost(rot + "rot " + folders["rotten"] + subject.pages + " 4102; rot " + inStore("disks/pt_*/"+subject.pages) + " 99999")
	w.onHost(`sed -i 's/,"pages_written":[0-9]*//' ` + folders["old"] + "memory/manifest.json")
	r := w.try("doctor", "--verify", "--json", "-v")
	Equal(t, r.code, 1)
	Contains(t, r.stderr, "good, point p1 (2 of 4)")
	var checks []api.Check
	OK(t, json.Unmarshal([]byte(r.stdout), &checks))
	var found []string
	for _, check := range checks[len(checks)-4:] {
		found = append(found, fmt.Sprint(check.Name, ": ", check.Status))
	}
	Equal(t, strings.Join(found, "; "), "good: ok; good, point p1: failed; rotten: failed; old: warning")
	Contains(t, r.stdout, "lull restart rotten", "lull point rm good p1", "took no checksum")
	Equal(t, len(w.processes()), 0)

	w.refused(1, words("wake rotten"), subject.pages+" is damaged", "lull restart rotten")
	w.lull("wake", "old")
	w.lull("fork", "good", "files", "--from-point", "p1", "--disk-only")
	w.refused(1, words("doctor --verify none"), "no sandbox")
	w.refused(2, words("doctor good"), "--verify good")
}
