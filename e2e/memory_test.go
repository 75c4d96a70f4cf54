package e2e

import (
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

func TestMemoryLimitHolds(t *testing.T) {
	w := newWorld(t)
	s := decode[api.Sandbox](w, "create", "a", "--memory", "128M", "--cpus", "1", "--start")
	Need(t, s.Limits.Memory && s.Limits.CPU, "a cgroup")
	Equal(t, w.sh("a", `echo kept > /file; nproc; free -m | awk '/^Mem/ {print $2}'`), "1\n128")
	if w.try("exec", "a", "python3", "-c", "b'x' * (1 << 30)").code == 0 {
		t.Fatal("a program took 1 GiB")
	}
	w.lull("wait", "a", "--state", "stopped")
	w.is("a", api.Stopped, api.ReasonOutOfMemory)
	Equal(t, w.sh("a", "cat /file"), "kept")
}
