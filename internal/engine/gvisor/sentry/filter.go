package sentry

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"
	"gvisor.dev/gvisor/pkg/seccomp"
	"gvisor.dev/gvisor/pkg/sentry/platform/systrap"
	"gvisor.dev/gvisor/runsc/boot"
	filterconfig "gvisor.dev/gvisor/runsc/boot/filter/config"

	"lull/internal/build"
)

// filter is the sentry's seccomp program.
type filter []bpf.Instruction

// loadFilter returns gVisor's own filter, with the two calls added that the
// control connection makes. Compiling it takes as long as the rest of a boot, so
// it is kept beside the build's programs, where no guest can reach.
func loadFilter(args boot.Args) (filter, error) {
	opts := filterconfig.Options{
		Platform:       new(systrap.Systrap).SeccompInfo(),
		HostFilesystem: true,
		ProcSelfFD:     uint32(args.ProcSelfFD),
		ControllerFD:   uint32(args.ControllerFD),
		VendorSyscalls: filterconfig.HostVendorSyscalls(),
	}
	own, err := build.Own()
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(fmt.Append(nil, opts.ConfigKey(), opts.Vars()))
	path := filepath.Join(string(own), fmt.Sprintf("seccomp-%x", key[:8]))
	if kept, _ := os.ReadFile(path); len(kept) > sha256.Size && sha256.Sum256(kept[sha256.Size:]) == [sha256.Size]byte(kept) {
		return bpf.ParseBytecode(kept[sha256.Size:])
	}

	allow, deny := filterconfig.Rules(opts)
	allow.Add(unix.SYS_RECVMSG, seccomp.PerArg{seccomp.AnyValue{}, seccomp.AnyValue{}, seccomp.EqualTo(unix.MSG_CMSG_CLOEXEC)})
	allow.Add(unix.SYS_SENDMSG, seccomp.PerArg{seccomp.AnyValue{}, seccomp.AnyValue{}, seccomp.EqualTo(unix.MSG_NOSIGNAL)})
	program := seccomp.Program{
		RuleSets: []seccomp.RuleSet{{Rules: deny}, {Rules: allow, Action: seccomp.Allow}},
		Options:  filterconfig.SeccompOptions(opts),
	}
	compiled, _, err := program.Build()
	if err != nil {
		return nil, err
	}
	// A copy that is missing or torn fails its hash, and is compiled again.
	code := bpf.ToBytecode(compiled)
	sum := sha256.Sum256(code)
	_ = os.WriteFile(path, append(sum[:], code...), 0o600)
	return compiled, nil
}

// mustInstall ends the process rather than let it go on unconfined.
func (f filter) mustInstall() {
	if err := seccomp.SetFilter(f); err != nil {
		fmt.Fprintln(os.Stderr, "lull-sentry: install the seccomp filter:", err)
		os.Exit(1)
	}
}
