package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

func (w *world) awaitHealth(name string, health api.Health) {
	w.Helper()
	w.eventually(fmt.Sprint(name, " is ", health), func() bool { return Must(w.api.List(w.ctx, false))[0].Health == health })
}

func TestASilentGuestShowsAndIsRepaired(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lull("create", "a")
	intact := w.startMarker("a")
	echoes := w.talkTo(w.command("exec", "-i", "a", "cat")).echoes
	echoes("before")
	Equal(t, w.inspect("a").Health, api.Healthy)
	w.lull("repair", "a")
	echoes("after a needless repair")

	OK(t, syscall.Kill(w.only(subject.kernel), syscall.SIGSTOP))
	w.awaitHealth("a", api.Unresponsive)
	Contains(t, w.lull("ls"), "running (unresponsive)")
	w.refused(125, words("exec a true"), "did not answer", "lull repair a")
	Equal(t, decode[api.Sandbox](w, "repair", "a").Health, api.Healthy)
	echoes("after the repair")
	intact()

	w.kill(w.host().PID)
	Equal(t, w.inspect("a").Health, api.Disconnected)
	w.lull("host", "start")
	w.awaitHealth("a", api.Healthy)
	intact()
}

func TestRepairMakesADeletedSandboxAgain(t *testing.T) {
	w := newWorld(t)
	for _, secret := range words("KEPT DROPPED") {
		w.give(hush, "secret", "set", secret, "--host", "api.example.test")
	}
	w.lull(words("create a --workspace project --memory 256M --idle 1h --env K=V --allow example.test --secret KEPT --secret DROPPED")...)
	w.lull("port", "add", "a", "8000")
	w.sh("a", "echo shared >/workspace/file; echo own >/file")
	before := w.inspect("a")
	w.lull("rm", "--force", "a")
	w.lull("secret", "rm", "DROPPED")
	w.lull("host", "stop")
	Equal(t, slices.Equal(w.inspect("a").Actions, []api.Verb{api.Repair}), true)

	w.lull("create", "a")
	w.refused(1, []string{"repair", before.ID}, "already a sandbox named a", "lull set a --name")
	w.lull("set", "a", "--name", "b")
	settings := func(s api.Sandbox) string {
		return fmt.Sprint(s.ID, s.Name, s.State, s.Workspace, s.MemoryMiB, s.Idle, s.Env, s.Ports, s.CreatedAt)
	}
	after := decode[api.Sandbox](w, "repair", "a")
	Equal(t, settings(after), settings(before))
	Equal(t, fmt.Sprint(after.Secrets), "[KEPT]")
	Equal(t, w.sh("a", "cat /workspace/file; echo $K; test ! -e /file"), "shared\nV")
	Contains(t, w.lull("net", "show", "a"), "example.test")
	Contains(t, w.lull("history", "a"), "user_remove", "user_repair")
	w.lull("prune")
	w.lull("host", "stop")
	w.lull("repair", "a")
	w.is("a", api.Running, "user_repair")
}
