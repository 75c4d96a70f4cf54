package sentry

import (
	"reflect"

	"gvisor.dev/gvisor/pkg/abi"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/runsc/boot"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
)

// gVisor keeps private a few things that a sentry needs. They are reached by
// name through private, and every use is exercised by the conformance suite, so
// a change of gVisor's version that moves one fails there.

// private returns a settable view of the field at path under the pointer v.
func private(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		field := reflect.Indirect(v).FieldByName(name)
		v = reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
	}
	return v
}

// wrapSystemCall replaces the guest's call of that number, before any guest code runs.
func wrapSystemCall(number uintptr, wrap func(stock kernel.SyscallFn) kernel.SyscallFn) {
	table, _ := kernel.LookupSyscallTable(abi.Linux, arch.Host)
	call := table.Table[number]
	call.Fn = wrap(call.Fn)
	table.Table[number] = call
	table.Init()
}

// containerManager is the object behind gVisor's control server.
type containerManager interface {
	SetNetworkArgs(*sentryapi.CreateLinksAndRoutesArgs, *struct{}) error
	StartRoot(cid *string, _ *struct{}) error
	Restore(*sentryapi.RestoreOpts, *sentryapi.RestoreReply) error
	Pause(_, _ *struct{}) error
	Resume(_, _ *struct{}) error
}

func managerOf(l *boot.Loader) containerManager {
	return private(reflect.ValueOf(l), "ctrl", "manager").Interface().(containerManager)
}

// kernelOf returns the loader's kernel, which a restore replaces.
func kernelOf(l *boot.Loader) *kernel.Kernel {
	return private(reflect.ValueOf(l), "k").Interface().(*kernel.Kernel)
}
