//go:build amd64

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

// These run whichever engine is the subject.

func TestAVirtualMachineRunsOnKVMOrIsRefusedClearly(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	OK(t, engines["vm"].plant(filepath.Join(w.home, "vm")))
	if subject.name == "vm" {
		w.lull("config", "set", "engine.vm.accel", "kvm")
	}
	w.refused(2, words("create a --engine qemu"), `no engine "qemu"`, "--engine gvisor or --engine vm")
	w.refused(2, words("config set defaults.engine qemu"), "gvisor, vm")
	w.refused(2, words("config set engine.vm.accel none"), "kvm, tcg")

	w.lull("create", "a", "--engine", "vm")
	first := w.try("start", "a")
	if first.code == 0 {
		Contains(t, w.lull("console", "a"), "Hypervisor detected: KVM")
		checks := decode[[]api.Check](w, "doctor")
		Equal(t, checks[slices.IndexFunc(checks, func(c api.Check) bool { return c.Name == "kvm" })].Status, api.CheckOK)
		return
	}
	says := []string{"the vm engine needs KVM", "--engine gvisor", "engine.vm.accel tcg"}
	Equal(t, first.code, 1)
	Contains(t, first.stderr, says...)
	w.eventually("only the host is left", func() bool { return len(w.processes()) == 1 })
	// The next host refuses too, and does not wait for another kernel to find out.
	w.lull("host", "stop")
	began := time.Now()
	w.refused(1, words("start a"), says...)
	Equal(t, time.Since(began) < 10*time.Second, true)
	Equal(t, w.onHost("find store/vm/disks -mindepth 1 -maxdepth 1 -printf %f"), w.inspect("a").ID)
}

func TestAVirtualMachineRunsBesideGVisor(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.adopt(engines["vm"])
	mock := httptest.NewServer(http.HandlerFunc(sayHost))
	defer mock.Close()
	port := mock.URL[strings.LastIndex(mock.URL, ":"):]
	w.lull("create", "real", "--engine", "vm", "--start", "--allow", "host"+port)
	w.lull("create", "beside", "--engine", "gvisor", "--start")

	kernel := w.sh("real", "uname -r; test -b /dev/vda; echo made > /file; mkfifo /gate; (read -r word </gate; echo $word >/heard) &")
	Equal(t, w.sh("beside", "uname -r") == kernel, false)
	Contains(t, w.lull("console", "real"), "Linux version "+kernel)
	Equal(t, w.curl("real", "http://"+api.HostName+port), api.HostName+port)
	Equal(t, w.curl("beside", "http://"+api.HostName+port), "7")

	Contains(t, w.lull("host", "stop"), "2 sandboxes hibernated")
	Equal(t, len(w.processes()), 0)
	Equal(t, w.sh("real", "echo awake >/gate; until [ -s /heard ]; do :; done; cat /heard"), "awake")

	w.lull("template", "create", "real", "made")
	copied := decode[api.Sandbox](w, "create", "copy", "--engine", "gvisor", "--image", "made")
	Equal(t, fmt.Sprint(copied.Engine, " ", w.sh("copy", "cat /file /heard | xargs")), "gvisor made awake")
}
