package e2e

import (
	"fmt"
	"testing"

	"lull/api"
	"lull/internal/lifecycle"
	. "lull/internal/testkit"
)

// withLasting makes a running sandbox with a process that counts its starts.
func (w *world) withLasting(name, policy string) {
	w.lull("create", name, "--start")
	w.lull("run", name, "-d", "--name", "job", "--restart", policy, "--", "sh", "-c", "echo >> /starts; sync /starts /; exec sleep 600")
	w.awaitStarts(name, 1)
}

func (w *world) awaitStarts(name string, n int) {
	w.Helper()
	w.eventually(fmt.Sprint("the job of ", name, " has started ", n, " times"), func() bool {
		return w.try("exec", name, "--no-wake", "--", "sh", "-c", "pgrep -x sleep >/dev/null && wc -l </starts").stdout == fmt.Sprintln(n)
	})
}

// staysOff waits for all that is queued, and then checks that nothing has started.
func (w *world) staysOff(name, reason string) {
	w.Helper()
	_, err := w.api.Do(w.ctx, name, api.Pause)
	Equal(w, api.IsCode(err, api.CodeWrongState), true)
	w.is(name, api.Stopped, reason)
}

func TestLastingProcessesComeBackAfterAPowerCut(t *testing.T) {
	r := newRig(t, 300)
	r.hostPID()
	for name, policy := range map[string]string{
		"always": "always", "unless": "unless-stopped", "plain": "on-failure", "killed": "unless-stopped", "paused": "always", "stopped": "always", "asleep": "always",
	} {
		r.withLasting(name, policy)
	}
	for _, command := range []string{"kill killed job", "sleep asleep", "stop stopped", "pause paused"} {
		r.lull(words(command)...)
	}
	r.cutPower(r.hostPID())
	r.restorePower()
	r.is("always", api.Stopped, api.ReasonHostCrashed)
	// This host dies before its starts are done, or just after.
	r.kill(r.hostPID())
	r.api.Close()
	r.hostPID()
	for _, name := range words("always unless") {
		r.awaitStarts(name, 2)
	}
	for _, name := range words("plain killed paused") {
		r.staysOff(name, api.ReasonHostCrashed)
	}
	r.staysOff("stopped", "user_stop")
	Equal(t, r.inspect("asleep").State, api.Hibernated)
}

func TestCrashLoopEnds(t *testing.T) {
	w := newWorld(t)
	w.withLasting("a", "always")
	for n := 2; n <= lifecycle.MaxCrashes; n++ {
		w.kill(w.only(subject.kernel))
		w.awaitStarts("a", n)
		w.is("a", api.Running, lifecycle.ReasonRestartPolicy)
	}
	w.kill(w.only(subject.kernel))
	w.lull("wait", "a", "--state", "stopped")
	for range 2 {
		w.staysOff("a", api.ReasonVMCrashed)
		Contains(t, w.inspect("a").Error, "crashed 5 times")
		w.lull("host", "stop")
	}
	w.lull("start", "a")
	w.awaitStarts("a", lifecycle.MaxCrashes+1)
	w.kill(w.only(subject.kernel))
	w.awaitStarts("a", lifecycle.MaxCrashes+2)
}

func TestADiskThatMountsReadOnlyRunsNothing(t *testing.T) {
	w := onOwnFileSystem(t, 160, "mkfs.ext4 -q")
	// Only gVisor's disks are mounted by the host.
	work := "store/gvisor/disks/" + decode[api.Sandbox](w, "create", "a", "--engine", "gvisor").ID + "/work"
	intact := w.startMarker("a")
	w.lull("hibernate", "a")
	w.onHost("chattr +i " + work)
	w.refused(1, words("wake a"), "only for reading: operation not permitted")
	w.is("a", api.Hibernated, "wake_failed")
	w.onHost("chattr -i " + work)
	w.sh("a", "echo written >/file")
	intact()
}
