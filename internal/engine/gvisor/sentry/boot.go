package sentry

import (
	"io"
	"os"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/fd"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/metric"
	"gvisor.dev/gvisor/pkg/sentry/hostmm"
	"gvisor.dev/gvisor/runsc/boot"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
	"gvisor.dev/gvisor/runsc/profile"
	"gvisor.dev/gvisor/runsc/specutils"
	"gvisor.dev/gvisor/runsc/starttime"

	"lull/internal/engine/control"
)

const (
	containerID = "lull"
	// guestProgram is under /dev, which is in memory, so that nothing the guest
	// does to its disk can take PID 1 away.
	guestProgram = "/dev/lull-guest"
	workspace    = control.Workspace
)

// boot builds a kernel that has read no disk and run no guest code. The host's
// file system is still in view; the keeper takes it away before attach.
func (s *sentry) boot(shape control.Shape, files []*os.File) ([]*os.File, error) {
	log.SetTarget(&log.Writer{Next: io.Discard})
	log.SetLevel(log.Warning)
	// These read files the first time, which must be now.
	_, _ = starttime.Get(), time.Local.String()
	if err := hostarch.CheckHostPageSize(); err != nil {
		return nil, err
	}
	statm, err := os.Open("/proc/self/statm")
	if err != nil {
		return nil, err
	}
	if s.limiter, err = newLimiter(statm, shape.CPUs); err != nil {
		return nil, err
	}
	if err := newCable(files[0]); err != nil {
		return nil, err
	}
	files = files[1:]
	if last := len(files) - 1; shape.Shared {
		own, err := fd.NewFromFile(files[last])
		if err != nil {
			return nil, err
		}
		divertWatches(control.Conn{Socket: own.ReleaseToFile("watches")})
		files = files[:last]
	}
	args, err := bootArgs(shape, files)
	if err != nil {
		return nil, err
	}
	if s.filter, err = loadFilter(args); err != nil {
		return nil, err
	}
	// The guest's own umask has been applied by the time a file is made.
	unix.Umask(0)
	if err := control.KeepOnly(append([]int{unix.CAP_SYS_PTRACE}, control.FileCapabilities...)...); err != nil {
		return nil, err
	}
	cpuid.Initialize()
	if s.loader, err = boot.New(args); err != nil {
		return nil, err
	}
	go warmAddressSpaces(kernelOf(s.loader).Platform)
	s.spec, s.manager = args.Spec, managerOf(s.loader)
	return []*os.File{statm}, metric.Initialize()
}

func bootArgs(shape control.Shape, files []*os.File) (boot.Args, error) {
	conf, err := newConfig()
	if err != nil {
		return boot.Args{}, err
	}
	// The loader takes descriptors for its own: stdin, stdout, stderr, the servers.
	var fds []int
	for _, f := range append([]*os.File{files[0], files[1]}, files[1:]...) {
		own, err := fd.NewFromFile(f)
		if err != nil {
			return boot.Args{}, err
		}
		fds = append(fds, own.Release())
	}
	procSelfFD, err := control.DetachedTree(unix.AT_FDCWD, "/proc/self/fd", 0)
	if err != nil {
		return boot.Args{}, err
	}
	// The loader wants a socket for its control server, which is never started.
	unused, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return boot.Args{}, err
	}
	args := boot.Args{
		ID: containerID, Spec: newSpec(shape), Conf: conf, NumCPU: shape.CPUs,
		StdioFDs: fds[:3], GoferFDs: fds[3:], ProcSelfFD: procSelfFD, ControllerFD: unused,
		Device: fd.New(-1), PinRingFD: -1, CPUDMALatencyFD: -1, DevGoferFD: -1, ExecFD: -1, PodInitConfigFD: -1, RootfsUpperTarFD: -1,
		ProfileOpts:  profile.MakeOpts(&profile.FDArgs{BlockFD: -1, CPUFD: -1, HeapFD: -1, MutexFD: -1, TraceFD: -1}, 0),
		StartupTimer: starttime.Timer("boot"),
	}
	for range args.GoferFDs {
		args.GoferMountConfs = append(args.GoferMountConfs, specutils.GoferMountConf{Lower: specutils.Lisafs, Upper: specutils.NoOverlay})
	}
	// Unknown settings only mean that huge pages stay off.
	args.HostTHP.ShmemEnabled, _ = hostmm.ReadTransparentHugepageEnum("shmem_enabled")
	args.HostTHP.Defrag, _ = hostmm.ReadTransparentHugepageEnum("defrag")
	return args, nil
}

func newConfig() (*config.Config, error) {
	flags := flag.NewFlagSet("sentry", flag.ContinueOnError)
	config.RegisterFlags(flags)
	err := flags.Parse([]string{
		"--root=/",
		"--network=none",
		// gVisor's own overlay would lose the files at a stop.
		"--overlay2=none",
		"--allow-suid",
		"--in-sandbox-cgroup=v2",
		"--signal-unkillable-policy=linux",
		// A sandbox may be renamed while it is saved.
		"--restore-spec-validation=ignore",
	})
	if err != nil {
		return nil, err
	}
	conf, err := config.NewFromFlags(flags)
	if err != nil {
		return nil, err
	}
	// The loader's callback installs the filter instead; see loadFilter.
	conf.DisableSeccomp = true
	return conf, nil
}

func newSpec(shape control.Shape) *specs.Spec {
	spec := &specs.Spec{
		Root: &specs.Root{Path: "/"},
		Process: &specs.Process{
			Args: []string{guestProgram},
			// One thread of Go is all that PID 1 needs, and the fewest to save.
			Env:          []string{"HOME=/", "GOMAXPROCS=1"},
			Cwd:          "/",
			Capabilities: specutils.AllCapabilities(),
		},
		Linux: &specs.Linux{},
		Mounts: []specs.Mount{
			{Destination: guestProgram, Source: guestProgram, Type: sentryapi.Bind, Options: []string{"ro"}},
			// gVisor skips a type that it does not know. Naming /tmp at all stops it
			// from putting an empty /tmp in memory.
			{Destination: "/tmp", Type: "root-disk"},
		},
		Annotations: map[string]string{},
	}
	hint := func(name, source, share string) string {
		prefix := sentryapi.MountPrefix + name + "."
		spec.Annotations[prefix+"source"], spec.Annotations[prefix+"type"], spec.Annotations[prefix+"share"] = source, sentryapi.Bind, share
		return prefix
	}
	hint("guest", guestProgram, "container")
	if shape.Shared {
		// Every operation goes through the keeper's file server. Nothing is cached,
		// so that the guest holds on the host only what its programs hold.
		spec.Annotations[hint("workspace", workspace, "shared")+"directfs"] = "off"
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: workspace, Source: workspace, Type: sentryapi.Bind, Options: []string{"dcache=0", "nosuid"}})
	}
	return spec
}
