package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"lull/api"
	"lull/internal/launch"
	. "lull/internal/testkit"
)

var looks = []string{"ls", "inspect a", "history a", "console a", "console a --list", "host status", "config ls", "image ls", "doctor", "doctor --verify a", "usage", "metrics"}

func TestLookingWakesNothingAndStartsNoHost(t *testing.T) {
	w := newWorld(t, "LULL_HOST_IDLE=700ms")
	w.lull("create", "a", "--start")
	w.lull("hibernate", "a")
	history := w.lull("history", "a")
	look := func() {
		for _, line := range looks {
			w.lull(words(line)...)
		}
	}
	w.eventually("the host exits, though it is looked at", func() bool {
		look()
		return !w.host().Running
	})
	look()
	Equal(t, w.host().PID, 0)
	Equal(t, w.lull("history", "a"), history)
	Equal(t, w.lull("host", "stop"), "no host is running")
}

func TestHostStaysWhileASandboxHoldsMemory(t *testing.T) {
	w := newWorld(t, "LULL_HOST_IDLE=200ms")
	w.lull("create", "a", "--start")
	w.lull("pause", "a")
	pid := w.host().PID
	time.Sleep(time.Second)
	Equal(t, w.host().PID, pid)
	w.lull("stop", "a")
	launch.AwaitExit(pid)
}

func TestCommandsRacingStartsAndExitsRunOnce(t *testing.T) {
	w := newWorld(t, "LULL_HOST_IDLE=15ms")
	var commands sync.WaitGroup
	for i := range 4 {
		commands.Go(func() {
			for n := range 15 {
				if r := w.try("create", fmt.Sprint("s", i, "-", n)); r.code != 0 {
					t.Error(r)
				}
				time.Sleep(time.Duration(20+n*6) * time.Millisecond)
			}
		})
	}
	commands.Wait()
	Equal(t, len(decode[[]api.Sandbox](w, "ls")), 60)
}

func TestHostStopAndSIGTERMHibernateEverything(t *testing.T) {
	w := newWorld(t)
	var checks []func()
	for _, name := range words("start pause sleep") {
		w.lull("create", name)
		checks = append(checks, w.startMarker(name))
		w.lull(name, name)
	}
	Contains(t, w.lull("host", "stop"), "start is hibernated\n", "pause is hibernated\n", "3 sandboxes hibernated")
	Equal(t, len(w.processes()), 0)
	for _, intact := range checks {
		intact()
	}
	// A machine that is shutting down signals every process at once.
	for _, p := range w.processes() {
		_ = syscall.Kill(p.pid, syscall.SIGTERM)
	}
	w.eventually("all have exited", func() bool { return len(w.processes()) == 0 })
	w.is("start", api.Hibernated, api.ReasonHostStop)
	for _, intact := range checks {
		intact()
	}
	w.kill(w.host().PID)
	Contains(t, w.lull("host", "stop"), "3 sandboxes hibernated")
}

func TestImageIsBakedOnceAndOutlivesItsWatchers(t *testing.T) {
	w := emptyWorld(t)
	w.adopt(subject)
	w.onHost("mkfifo gate")
	gated := fmt.Sprintf("cd '%s'; echo >> bakes; echo 'I: waiting at the gate...' >&2; read verdict < gate; [ $verdict = pass ] || { echo 'E: no mirror' >&2; exit 1; }", w.dir)
	w.env = append(w.env, "PATH="+standInBootstrapper(w.dir, gated)+":"+os.Getenv("PATH"))
	Equal(t, decode[api.Sandbox](w, "create", "lazy").ImageBuild, "")

	failing := make(chan result)
	go func() { failing <- w.try("start", "lazy") }()
	w.onHost("echo fail > gate")
	Contains(t, (<-failing).stderr, "E: no mirror", "lull image bake lab")
	w.is("lazy", api.Errored, "start_failed")

	watcher := w.onTerminal("create", "watched", "--start")
	watcher.expect("preparing the lab image, once: waiting at the gate")
	watcher.press("\x03")
	watcher.exitCode()
	for _, overtaker := range []string{"stop", "rm --force"} {
		go func() { failing <- w.try("start", "lazy") }()
		w.lull("wait", "lazy", "--state", "building_image")
		w.lull(append(words(overtaker), "lazy")...)
		Contains(t, (<-failing).stderr, "overtook")
	}
	joined := w.command("image", "bake", "lab")
	OK(t, joined.Start())
	w.onHost("echo pass > gate")
	OK(t, joined.Wait())
	w.lull("wait", "watched", "--state", "running")
	w.lull("image", "bake", "lab")
	Equal(t, w.onHost("wc -l < bakes; ls store/gvisor/layers | wc -l; stat -c %a store"), "2\n1\n700")
}

func TestPlainUser(t *testing.T) {
	needRoot(t)
	const uid = 47123
	// The user exists only in this test's mount namespace.
	files := Must(os.MkdirTemp(scratch, "etc-"))
	replace := func(path, text string) {
		copy := filepath.Join(Must(os.MkdirTemp(files, "")), "file")
		OK(t, os.WriteFile(copy, []byte(text), 0o644))
		OK(t, syscall.Mount(copy, path, "", syscall.MS_BIND, ""))
		t.Cleanup(func() { _ = syscall.Unmount(path, syscall.MNT_DETACH) })
	}
	replace("/etc/passwd", fmt.Sprintf("%splain:x:%d:%[2]d::/nonexistent:/bin/sh\n", Must(os.ReadFile("/etc/passwd")), uid))
	replace("/etc/subuid", "")
	replace("/etc/subgid", "")
	w := emptyWorld(t)
	OK(t, os.Chown(w.dir, uid, uid))
	w.user = &syscall.Credential{Uid: uid, Gid: uid}

	doctor := w.try("doctor")
	Equal(t, doctor.code, 1)
	Contains(t, doctor.stdout, "subordinate ids", "usermod --add-subuids")
	w.refused(1, words("image bake lab"), "usermod --add-subuids")
	for _, path := range []string{"/etc/subuid", "/etc/subgid"} {
		OK(t, os.WriteFile(path, []byte("plain:4000000:65536\n"), 0o644))
	}

	w.adopt(subject)
	// The real mmdebstrap makes this image.
	w.lull("new", "--name", "a")
	Equal(t, w.sh("a", `useradd -m -u 1000 me; install -d -o _apt -g nogroup -m 700 /d; touch /d/f; su me -c 'touch ~/f'; echo x > shared; stat -c %U:%G /d /home/me/f /etc/shadow | xargs`), "_apt:nogroup me:me root:shadow")
	Equal(t, w.onHost("stat -c %u:%g lull-workspaces/a/shared"), fmt.Sprint(uid, ":", uid))
	intact := w.startMarker("a")
	for _, verb := range words("pause sleep hibernate") {
		w.lull(verb, "a")
		intact()
	}
	w.kill(w.host().PID)
	intact()
	s := w.inspect("a")
	Equal(t, s.Limits.Memory && s.Limits.CPU, s.Limits.Note == "")
	Contains(t, w.lull("doctor")+w.lull("history", "a"), s.Limits.Note, "plain")
	term := w.onTerminal("shell", "a", "--user", "me")
	term.press("sudo id -un | rev\r")
	term.shows("toor")
	term.detach()
	w.lull("cp", "a:/home/me", "home")
	Equal(t, w.onHost("stat -c %u home/f"), fmt.Sprint(uid))
	w.lull("reset", "a", "-y")
	w.sh("a", "test ! -e /d; install -d -o _apt -m 700 /d; touch /d/f")
	w.lull("rm", "a", "-y")
	Equal(t, w.onHost("find store/*/disks -mindepth 1"), "")
}

func TestFilesInASharedFolderAreItsOwners(t *testing.T) {
	needRoot(t)
	w := newWorld(t)
	w.onHost("install -d -o 1234 -g 1235 project")
	w.lull("create", "a", "--workspace", "project")
	Equal(t, w.sh("a", "git init -q; mkdir d; touch d/f; ln -s f d/l; git status --short 2>&1"), "?? d/")
	Equal(t, w.onHost("find project -printf '%U:%G\n' | sort -u"), "1234:1235")
}

func TestHTTPAPI(t *testing.T) {
	w := newWorld(t)
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(w.home, "host.sock"))
	}}}
	for _, c := range []struct {
		call, body string
		status     int
		holds      string
	}{
		{"POST /v1/sandboxes", `{"name": "a", "image": "lab", "engine": "` + subject.name + `", "memory_mib": 256}`, 201, `"state":"running"`},
		{"POST /v1/sandboxes", ``, 201, `"name":"lab-sandbox"`},
		{"POST /v1/sandboxes", `{"name": "a"}`, 409, `"code":"exists"`},
		{"POST /v1/sandboxes", `{"title": "b"}`, 400, `title`},
		{"POST /v1/sandboxes", `{"name": `, 400, `"code":"invalid"`},
		{"POST /v1/sandboxes", `{"name": "b", "workspace": "relative"}`, 400, `not absolute`},
		{"POST /v1/sandboxes/a/hibernate", ``, 200, `"actions":["wake",`},
		{"POST /v1/sandboxes/a/pause", ``, 409, `"hint":"lull wake a"`},
		{"POST /v1/sandboxes/a/exec", `{"argv": ["sh", "-c", "printf 'é\\377'; exit 2"]}`, 200, "{\"exit_code\":2,\"stdout\":\"é\uFFFD\",\"stderr\":\"\"}"},
		{"POST /v1/sandboxes/a/exec", `{"argv": []}`, 400, `argv`},
		{"POST /v1/sandboxes/a/exec", `{"argv": ["a\u0000"]}`, 400, `NUL`},
		{"POST /v1/sandboxes/a/frob", ``, 404, `"code":"not_found"`},
		{"GET /v1/sandboxes", ``, 200, `[{"id":"sb_`},
		{"GET /v1/sandboxes/none", ``, 404, `"hint":"lull ls --all"`},
		{"DELETE /v1/sandboxes/a", ``, 409, `force`},
		{"DELETE /v1/sandboxes/a?force=true", ``, 200, `"state":"deleted"`},
		{"GET /v1/openapi.json", ``, 200, `"/v1/sandboxes/{name}/hibernate"`},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		res := Must(web.Do(Must(http.NewRequestWithContext(w.ctx, method, "http://lull"+path, strings.NewReader(c.body)))))
		body := Must(io.ReadAll(res.Body))
		OK(t, res.Body.Close())
		var decoded any
		OK(t, json.Unmarshal(body, &decoded))
		if text := strings.ReplaceAll(string(body), `\ufffd`, "\uFFFD"); res.StatusCode != c.status || !strings.Contains(text, c.holds) {
			t.Errorf("%s %s: %d %.300s", c.call, c.body, res.StatusCode, text)
		}
	}
}

func TestStoreAtALongPath(t *testing.T) {
	w := emptyWorld(t)
	w.home = filepath.Join(w.dir, strings.Repeat("long ", 30)+"?#%41")
	w.env = append(w.env, "LULL_HOME="+w.home)
	w.copyTemplate()
	w.lull("create", "a")
	intact := w.startMarker("a")
	w.lull("host", "stop")
	intact()
}
