package vm

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/kit"
)

const (
	kvmDevice = "/dev/kvm"
	// verdictFile remembers how the last boot under KVM went.
	verdictFile = "kvm.json"
)

type verdict struct {
	// HostBoot is the host's boot id. A restart may have changed its kernel, or its firmware's settings.
	HostBoot string `json:"host_boot"`
	Failure  string `json:"failure,omitempty"`
}

func hostBoot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

func noKVM(why, fix string) *api.Error {
	return api.Errorf(api.CodeUnsupported, "the vm engine needs KVM, and %s", why).
		WithHint("%s; or use --engine gvisor; or, for tests only: lull config set engine.vm.accel tcg", fix)
}

// kvmOpens says why the device cannot be used. That it opens proves little.
func kvmOpens() error {
	f, err := os.OpenFile(kvmDevice, os.O_RDWR, 0)
	switch {
	case err == nil:
		return f.Close()
	case errors.Is(err, fs.ErrPermission):
		return noKVM("this user may not open "+kvmDevice, "sudo usermod -aG kvm $USER, log in again, and: lull host stop")
	}
	return noKVM("this machine has no "+kvmDevice, "turn on virtualisation in its firmware, or nested virtualisation in its cloud")
}

func (e *Engine) verdict() (v verdict, known bool) {
	err := keepers.ReadJSON(e.Path(verdictFile), &v)
	return v, err == nil && v.HostBoot == hostBoot()
}

// refuseKVM says why KVM, if it is chosen, is known not to work.
func (e *Engine) refuseKVM() error {
	if e.accel() != control.KVM {
		return nil
	} else if err := kvmOpens(); err != nil {
		return err
	}
	return e.knownFailure()
}

func (e *Engine) knownFailure() error {
	if v, known := e.verdict(); known && v.Failure != "" {
		return noKVM("it does not work here: "+v.Failure, "to try it again: lull doctor")
	}
	return nil
}

// noteKVM takes the outcome of a boot, and returns it as a refusal. KVM is not blamed for a full
// store, nor for what happens after it has been seen to work.
func (e *Engine) noteKVM(outcome error) error {
	if v, known := e.verdict(); known && v.Failure == "" || errors.Is(outcome, unix.ENOSPC) {
		return outcome
	}
	v := verdict{HostBoot: hostBoot()}
	if outcome != nil {
		v.Failure = outcome.Error()
	}
	if keepers.WriteJSON(e.Path(verdictFile), v) != nil || outcome == nil {
		return outcome
	}
	return e.knownFailure()
}

// Check implements engine.Engine. The engine is optional, so what it lacks is only a warning. It
// fetches nothing; with a kit, it boots a kernel unless KVM is known to work.
func (e *Engine) Check(ctx context.Context) []api.Check {
	check := api.Check{Name: "kvm", Status: api.CheckOK, Detail: "a kernel boots under KVM"}
	k, hasKit := kit.Current(e.Path(kitsDir))
	v, known := e.verdict()
	var err error
	if e.accel() != control.KVM {
		check.Status, check.Detail = api.CheckWarning, "virtual machines are emulated, which is slow and no security boundary"
		check.Fix = "lull config set engine.vm.accel kvm"
	} else if err = kvmOpens(); err == nil && !hasKit {
		check.Detail = kvmDevice + " opens; the first sandbox on the vm engine shows whether a kernel boots"
	} else if err == nil && (!known || v.Failure != "") {
		err = e.errand(ctx, func(spec engine.Spec, d disk) error {
			m, err := e.bootKernel(ctx, spec, d, e.originOf(k, errandSize))
			if err != nil {
				return err
			}
			return m.Kill(context.WithoutCancel(ctx))
		})
	}
	if err != nil {
		problem := api.AsError(err)
		check.Status, check.Detail, check.Fix = api.CheckWarning, problem.Message, problem.Hint
	}
	return []api.Check{kit.Check(e.Path(kitsDir)), check}
}
