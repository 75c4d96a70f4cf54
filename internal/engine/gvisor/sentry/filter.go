package sentry

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"
	"gvisor.dev/gvisor/pkg/seccomp"
	"gvisor.dev/gvisor/pkg/sentry/platform/systrap"
	"gvisor.dev/gvisor/runsc/boot"
	filterconfig "gvisor.dev/gvisor/runsc/boot/filter/config"
)

// filter is the sentry's seccomp program, which may still be compiling.
type filter struct {
	done    chan struct{}
	program []bpf.Instruction
	err     error
}

// compileFilter builds gVisor's own filter, with the two calls added that the
// control connection makes. It works beside the boot, which gVisor would not.
func compileFilter(args boot.Args) *filter {
	opts := filterconfig.Options{
		Platform:       new(systrap.Systrap).SeccompInfo(),
		HostFilesystem: true,
		ProcSelfFD:     uint32(args.ProcSelfFD),
		ControllerFD:   uint32(args.ControllerFD),
		VendorSyscalls: filterconfig.HostVendorSyscalls(),
	}
	f := &filter{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		allow, deny := filterconfig.Rules(opts)
		allow.Add(unix.SYS_RECVMSG, seccomp.PerArg{seccomp.AnyValue{}, seccomp.AnyValue{}, seccomp.EqualTo(unix.MSG_CMSG_CLOEXEC)})
		allow.Add(unix.SYS_SENDMSG, seccomp.PerArg{seccomp.AnyValue{}, seccomp.AnyValue{}, seccomp.EqualTo(0)})
		program := seccomp.Program{
			RuleSets: []seccomp.RuleSet{{Rules: deny}, {Rules: allow, Action: seccomp.Allow}},
			Options:  filterconfig.SeccompOptions(opts),
		}
		f.program, _, f.err = program.Build()
	}()
	return f
}

// mustInstall ends the process rather than let it go on unconfined.
func (f *filter) mustInstall() {
	<-f.done
	if f.err == nil {
		f.err = seccomp.SetFilter(f.program)
	}
	if f.err != nil {
		fmt.Fprintln(os.Stderr, "lull-sentry: install the seccomp filter:", f.err)
		os.Exit(1)
	}
}
