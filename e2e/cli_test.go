package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

func TestBadInputChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "taken")
	w.onHost("mkdir .ssh; touch file; ln -s /etc link; ln -s nowhere dangling")
	snapshot := func() string {
		return w.lull("ls", "--all") + w.lull("history", "taken") + w.lull("config", "ls") + w.onHost("find . -path ./store -prune -o -print; ls store/*/disks")
	}
	before := snapshot()
	for _, name := range []string{"Upper", "a_b", "a/b", "..", "é", strings.Repeat("a", 41), "a\x1b[2J"} {
		w.refused(2, []string{"create", name, "--workspace", "new"}, "not a legal name")
	}
	for _, dir := range []string{w.dir, "~", scratch, "/", "/etc", "/usr/new", ".ssh", ".config/new", "store", "store/new", "file", "file/new", "link", "link/new", "dangling"} {
		w.refused(2, []string{"create", "a", "--workspace", dir}, "cannot share")
	}
	for line, says := range map[string]string{
		"create a --memory banana --workspace new": "not a size",
		"create a --memory 512":                    "a number and a unit",
		"create a --memory 0M":                     "64 MiB to",
		"create a --memory 999T":                   "64 MiB to",
		"create a --cpus 0":                        "1 to 256 CPUs",
		"create a --cpus two":                      "invalid argument",
		"create a --idle soon":                     "not a duration",
		"create a --engine none":                   "no engine",
		"create a --env A":                         "has no value",
		"create a --workspace new --isolated":      "exclude each other",
		"create a --workspace=":                    "is empty",
		"create a sleep 1":                         "after --",
		"create":                                   "NAME is missing",
		"create -- -a":                             "NAME is missing",
		"set taken":                                "nothing to change",
		"set taken --name new --cpus 0":            "CPUs",
		"pause taken extra":                        "unexpected argument",
		"wait taken --state dozing":                "no state",
		"config set defaults.cpus many":            "whole number",
		"hibernat taken":                           "Did you mean",
		"host frob":                                "status, start, stop",
	} {
		w.refused(2, words(line), says)
	}
	for line, says := range map[string]string{
		"create taken --workspace new":             "already a sandbox",
		"create a --image nothing --workspace new": "--image lab",
		"image bake nothing":                       "no image",
		"pause taken":                              "lull start taken",
		"wake none":                                "lull ls --all",
		"inspect ..":                               "no sandbox",
		"rm none":                                  "no sandbox",
		"rm taken":                                 "lull rm --yes taken",
		"reset taken":                              "will be lost",
		"shutdown taken":                           "no terminal",
		"down taken --shutdown":                    "no terminal",
		"console taken":                            "no kept boots",
		"config get none":                          "lull config ls",
		"wait taken --state running --timeout 50ms": "did not become",
	} {
		w.refused(1, words(line), says)
	}
	Equal(t, snapshot(), before)

	var failure api.Error
	OK(t, json.Unmarshal([]byte(w.try("wake", "taken", "--json").stderr), &failure))
	Equal(t, failure, api.Error{Code: api.CodeWrongState, Message: "cannot wake taken: it is stopped", Hint: "lull start taken"})
}

func TestFolderIsCheckedAtEachStartAndWake(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "project", "--start")
	intact := w.startMarker("a")
	w.lull("hibernate", "a")
	w.onHost("rmdir project; mkdir other; ln -s other project")
	w.refused(2, words("wake a"), "now leads to")
	w.is("a", api.Hibernated, "user_hibernate")
	w.onHost("rm project")
	intact()
	w.lull("stop", "a")
	w.onHost("rmdir project; ln -s /etc project")
	w.refused(2, words("start a"), "system folder")
}

func TestNewPicksEverything(t *testing.T) {
	w := newWorld(t)
	w.onHost("mkdir -p lull-workspaces/lab-sandbox-2; touch lull-workspaces/lab-sandbox-2/file")
	Contains(t, w.lull("new"), "lab-sandbox · lab · "+w.dir+"/lull-workspaces/lab-sandbox\n", "lull attach lab-sandbox")
	answer := decode[map[string]any](w, "new")
	Equal(t, fmt.Sprint(len(answer), answer["name"], " ", answer["image"], " ", answer["state"]), "6lab-sandbox-3 lab running")
	w.sh("lab-sandbox-3", "touch made")
	Must(os.Stat(filepath.Join(answer["workspace"].(string), "made")))
	Contains(t, w.lull("new", "-d", "--isolated", "--name", "mine"), "mine · lab · isolated")
	w.refused(1, words("new --name mine"), "already a sandbox")
}

func TestListHidesWhatHasEnded(t *testing.T) {
	w := newWorld(t)
	Equal(t, w.lull("ls", "--json"), "[]")
	w.lull("create", "up", "--start")
	w.sh("up", "head -c 5M /dev/zero > /file")
	w.lull("create", "off")
	w.lull("create", "gone")
	w.lull("remove", "-y", "gone")
	w.lull("create", "done", "--start", "--", "true")
	w.lull("wait", "done", "--state", "completed")
	for flags, want := range map[string]string{"ls": "up off", "list --live": "up", "ls --all": "up off gone done"} {
		var names []string
		for _, s := range decode[[]api.Sandbox](w, words(flags)...) {
			names = append(names, s.Name)
		}
		Equal(t, strings.Join(names, " "), want)
	}
	Contains(t, w.lull("ls", "--live"), "running", "MiB", "isolated", "3 sandboxes hidden")
	w.eventually("the size is true", func() bool { return w.inspect("up").DiskBytes >= 5<<20 })
}

func TestAliasesAndDown(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	for _, step := range []string{"down:stopped", "cold-boot:running", "suspend:paused", "down --sleep:asleep", "down:hibernated", "down --sleep:hibernated", "down --shutdown -y:stopped"} {
		command, state, _ := strings.Cut(step, ":")
		Equal(t, decode[api.Sandbox](w, append(words(command), "a")...).State, api.State(state))
	}
	Contains(t, w.try("start", "a", "-v").stderr, "stopped -> starting", "starting -> running")
}

func TestSetSaysWhenItApplies(t *testing.T) {
	w := running(t)
	has := func(cpus, mib int) {
		t.Helper()
		Equal(t, w.sh("b", "hostname"), "b")
		w.sees("b", cpus, mib)
	}
	Equal(t, w.lull("set", "a", "--name", "b", "--cpus", "1", "--memory", "1.5 GB"), "cpus 1: applies at the next start\nmemory 1.5 GiB: applies at the next start\nname b: applies now")
	w.refused(1, words("inspect a"), "no sandbox")
	has(2, 1024)
	w.lull("host", "stop")
	has(2, 1024)
	w.lull("restart", "b")
	has(1, 1536)
	w.lull("create", "c")
	w.refused(1, words("set c --name b"), "already a sandbox")
}

func TestSettingsAreKeptAndUsed(t *testing.T) {
	w := newWorld(t)
	for _, setting := range []string{"defaults.cpus 1", "images.lab.memory_mib 256", "host.boot_logs_kept 2", "defaults.projects_dir ~/code"} {
		w.lull(words("config set " + setting)...)
	}
	w.lull("host", "stop")
	Equal(t, w.lull("config", "get", "defaults.cpus"), "1")
	w.lull("new", "--name", "a")
	s := w.inspect("a")
	Equal(t, fmt.Sprint(s.CPUs, s.MemoryMiB, s.Workspace), fmt.Sprint(1, 256, w.dir+"/code/a"))
	w.do("a", api.Restart, api.Restart, api.Hibernate, api.Wake)
	boots := decode[[]api.Boot](w, "console", "a", "--list")
	Equal(t, fmt.Sprintln(len(boots), boots[0].Kind, boots[1].Kind, w.onHost("ls store/consoles/* | wc -l")), "2 wake start 2\n")
}

func TestGuestTextCannotDriveTheTerminal(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start", "--", "printf", `\033]0;title\007é\r\n`)
	w.lull("wait", "a", "--state", "completed")
	Equal(t, programsPart(w.lull("console", "a")), "\uFFFD]0;title\uFFFDé")
}

func TestEventsFollowOneSandbox(t *testing.T) {
	w := running(t)
	cmd := w.command("events", "a", "--json")
	output := Must(cmd.StdoutPipe())
	OK(t, cmd.Start())
	lines := make(chan api.Event, 1000)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			var event api.Event
			if json.Unmarshal(scanner.Bytes(), &event) == nil {
				lines <- event
			}
		}
	}()
	w.eventually("it is listening", func() bool {
		w.do("a", api.Pause, api.Resume)
		return len(lines) > 0
	})
	w.lull("create", "other", "--start")
	w.lull("host", "stop")
	var last api.Event
	for last = range lines {
		Equal(t, last.Name, "a")
	}
	Equal(t, fmt.Sprint(last.To, " ", last.Reason, " ", last.Actor), "hibernated host_stop host")
	OK(t, cmd.Wait())
}
