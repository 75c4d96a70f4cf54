// Package e2e tests the built lull command and its API, on real sandboxes.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"lull/api"
	"lull/client"
	"lull/internal/launch"
	. "lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

var (
	// scratch holds all that the tests make. Any user can enter it.
	scratch string
	// program is a copy of bin/lull alone, as an installation would have.
	program string
	// template is a store that has the lab image and no sandboxes.
	template string
)

const unshared = "LULL_TEST_UNSHARED"

func TestMain(m *testing.M) {
	// As root, the tests mount things. In a namespace those go with them.
	if os.Geteuid() == 0 && os.Getenv(unshared) == "" {
		cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), unshared+"=1"), os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		_ = cmd.Run()
		os.Exit(cmd.ProcessState.ExitCode())
	}
	scratch = Must(filepath.EvalSymlinks(Must(os.MkdirTemp("", "lull-e2e-"))))
	code := 1
	if err := prepare(); err != nil {
		log.Print(err)
	} else {
		code = m.Run()
	}
	_ = fixture.RemoveAll(scratch)
	os.Exit(code)
}

func prepare() error {
	built, _, err := fixture.Build()
	if err != nil {
		return err
	}
	program, template = filepath.Join(scratch, "lull"), filepath.Join(scratch, "template")
	if err := errors.Join(os.Chmod(scratch, 0o755), os.WriteFile(program, Must(os.ReadFile(built)), 0o755)); err != nil {
		return err
	}
	firstUse, err := prepareTemplate()
	if err != nil {
		return err
	}
	bake := exec.Command("sh", "-ec", `trap '"$0" host stop' EXIT; "$0" image bake lab; `+firstUse, program)
	bake.Env = append(os.Environ(), "HOME="+scratch, "LULL_HOME="+template, "PATH="+standInBootstrapper(scratch, "")+":"+os.Getenv("PATH"))
	if output, err := bake.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// standInBootstrapper returns a folder whose mmdebstrap runs before, and then gives
// what the real one made earlier.
func standInBootstrapper(dir, before string) string {
	bin := Must(os.MkdirTemp(dir, "bin-"))
	script := fmt.Sprintf("#!/bin/sh\n%s\nexec cat '%s'\n", before, Must(fixture.LabTar()))
	if err := os.WriteFile(filepath.Join(bin, "mmdebstrap"), []byte(script), 0o755); err != nil {
		panic(err)
	}
	return bin
}

// world is one user with one store. Its methods end the test on a failure.
type world struct {
	*testing.T
	ctx       context.Context
	dir, home string // the user's home folder, and the store
	env       []string
	program   string
	user      *syscall.Credential
	api       *client.Client
}

// emptyWorld has no store yet. At the end, nothing of it may be left running.
func emptyWorld(t *testing.T) *world {
	ctx, cancel := context.WithTimeout(context.Background(), patient(4*time.Minute))
	w := &world{T: t, ctx: ctx, program: program, dir: Must(os.MkdirTemp(scratch, "user-"))}
	w.home = filepath.Join(w.dir, "store")
	w.env = []string{"HOME=" + w.dir, "LULL_HOME=" + w.home, "LULL_HOST_IDLE=", "LULL_HOST="}
	w.api = client.New(client.Options{Home: w.home, Program: program})
	t.Cleanup(func() {
		cancel()
		w.ctx = context.Background()
		w.api.Close()
		var all []api.Sandbox
		_ = json.Unmarshal([]byte(w.try("ls", "--all", "--json").stdout), &all)
		for _, s := range all {
			if s.State != api.Deleted {
				w.lull("rm", "--force", s.ID)
			}
		}
		w.try("host", "stop")
		if t.Failed() {
			hostLog, _ := os.ReadFile(filepath.Join(w.home, "host.log"))
			t.Logf("host.log:\n%s", hostLog[max(0, len(hostLog)-3000):])
		}
		w.eventually("every process ends", func() bool { return len(w.processes()) == 0 })
	})
	return w
}

// newWorld has a store with the lab image, and a running host.
func newWorld(t *testing.T, env ...string) *world {
	w := emptyWorld(t)
	w.env = append(w.env, env...)
	w.copyTemplate()
	return w
}

func (w *world) copyTemplate() {
	OK(w, os.MkdirAll(filepath.Join(w.home, "gvisor", "layers"), 0o700))
	for _, shared := range append(Must(fs.Glob(os.DirFS(template), "gvisor/layers/*")), "builds") {
		OK(w, os.Symlink(filepath.Join(template, shared), filepath.Join(w.home, shared)))
	}
	OK(w, os.WriteFile(filepath.Join(w.home, "lull.db"), Must(os.ReadFile(filepath.Join(template, "lull.db"))), 0o600))
	w.sharePrepared()
	w.lull("host", "start")
}

func (w *world) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.ctx, w.program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = w.dir, append(os.Environ(), w.env...), &syscall.SysProcAttr{Credential: w.user}
	return cmd
}

type result struct {
	stdout, stderr string
	code           int
}

func (w *world) pipe(stdin io.Reader, args ...string) result {
	var stdout, stderr bytes.Buffer
	cmd := w.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	_ = cmd.Run()
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (w *world) try(args ...string) result { return w.pipe(nil, args...) }

// lull runs a command that must succeed, and returns its output, trimmed.
func (w *world) lull(args ...string) string {
	w.Helper()
	r := w.try(args...)
	if r.code != 0 {
		w.Fatalf("lull %.300q: exit code %d: %s%.2000s", args, r.code, r.stderr, r.stdout)
	}
	return strings.TrimSpace(r.stdout)
}

// refused runs a command that must fail with code, say each part, and give a next step.
func (w *world) refused(code int, args []string, parts ...string) {
	w.Helper()
	r := w.try(args...)
	if r.code != code || r.stdout != "" {
		w.Fatalf("lull %.300q: exit code %d, want %d: %s%s", args, r.code, code, r.stderr, r.stdout)
	}
	Contains(w, r.stderr, append(parts, "\nnext: ")...)
}

func words(line string) []string { return strings.Fields(line) }

func (w *world) sh(name, script string) string {
	w.Helper()
	return w.lull("exec", name, "--", "bash", "-ec", script)
}

func decode[T any](w *world, args ...string) (v T) {
	w.Helper()
	OK(w, json.Unmarshal([]byte(w.lull(append(args, "--json")...)), &v))
	return v
}

func (w *world) inspect(name string) api.Sandbox {
	w.Helper()
	return decode[api.Sandbox](w, "inspect", name)
}

func (w *world) is(name string, state api.State, reason string) {
	w.Helper()
	s := w.inspect(name)
	Equal(w, fmt.Sprint(s.State, " ", s.Reason), fmt.Sprint(state, " ", reason))
}

func (w *world) do(name string, verbs ...api.Verb) {
	w.Helper()
	for _, verb := range verbs {
		_, err := w.api.Do(w.ctx, name, verb)
		OK(w, err)
	}
}

// startMarker starts a program that holds a secret in memory alone, and returns a
// check that the same process still does.
func (w *world) startMarker(name string) (check func()) {
	w.Helper()
	const server = `
import os, socket
secret, server = os.urandom(16).hex(), socket.create_server(("127.0.0.1", 7001))
if os.fork(): os._exit(0)
while True: server.accept()[0].send(f"{os.getpid()} {secret}\n".encode())`
	w.lull("exec", name, "--", "python3", "-c", server)
	ask := func() string { return w.sh(name, "head -1 </dev/tcp/127.0.0.1/7001") }
	first := ask()
	return func() {
		w.Helper()
		Equal(w, ask(), first)
	}
}

func (w *world) host() api.HostStatus { return decode[api.HostStatus](w, "host", "status") }

// kill ends a process of this world's with no warning.
func (w *world) kill(pid int) {
	OK(w, syscall.Kill(pid, syscall.SIGKILL))
	launch.AwaitExit(pid)
}

type process struct {
	pid  int
	name string
}

// processes finds this world's host, and all in its sandboxes' process namespaces.
func (w *world) processes() (found []process) {
	all := map[int]process{}
	parents, ours := map[int]int{}, map[int]bool{}
	for _, entry := range Must(os.ReadDir("/proc")) {
		pid, err := strconv.Atoi(entry.Name())
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		name, rest, _ := strings.Cut(string(stat), ") ")
		if _, name, _ = strings.Cut(name, "("); err != nil || !strings.HasPrefix(name, "lull-") && name != engines["vm"].kernel || rest[0] == 'Z' {
			continue
		}
		all[pid], parents[pid] = process{pid, name}, Must(strconv.Atoi(strings.Fields(rest)[1]))
		// A keeper inherits the host's log.
		stderr, _ := os.Readlink("/proc/" + entry.Name() + "/fd/2")
		ours[pid] = strings.HasPrefix(stderr, w.home+"/")
	}
	for pid, p := range all {
		for ; pid != 0 && !ours[pid]; pid = parents[pid] {
		}
		if pid != 0 {
			found = append(found, p)
		}
	}
	return found
}

// only returns the lowest pid of that name, which is not one of gVisor's helpers.
func (w *world) only(name string) (pid int) {
	w.Helper()
	for _, p := range w.processes() {
		if cmdline, _ := os.ReadFile(fmt.Sprint("/proc/", p.pid, "/cmdline")); p.name == name && len(cmdline) > 0 && (pid == 0 || p.pid < pid) {
			pid = p.pid
		}
	}
	if pid == 0 {
		w.Fatal("there is no", name)
	}
	return pid
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patient(20 * time.Second)); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("timed out waiting until", what)
		}
	}
}

func (w *world) onHost(script string) string {
	w.Helper()
	cmd := exec.CommandContext(w.ctx, "bash", "-ec", script)
	cmd.Dir, cmd.SysProcAttr = w.dir, &syscall.SysProcAttr{Credential: w.user}
	output, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v: %s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func needRoot(t *testing.T) {
	t.Helper()
	Need(t, os.Geteuid() == 0, "root")
}
