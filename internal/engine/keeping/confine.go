package keeping

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"
	"gvisor.dev/gvisor/pkg/seccomp"

	"lull/internal/engine/control"
)

// NewRoot returns an empty file system for Pivot.
func NewRoot(attributes int, options ...string) (int, error) {
	root, err := control.Mount("tmpfs", attributes, options...)
	if err != nil {
		return -1, err
	}
	return root, os.NewSyscallError("move_mount", unix.MoveMount(root, "", unix.AT_FDCWD, ".", unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// Pivot gives the keeper and its children that root in the place of the host's files, and closes it.
func Pivot(root int) error {
	for _, step := range []func() error{
		func() error { return unix.Fchdir(root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
		func() error { return unix.Close(root) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("confine the sandbox's processes: %w", err)
		}
	}
	return nil
}

// Confine takes from the keeper all that serving files does not need. It comes before any guest
// code or data is touched.
func Confine(filter []bpf.Instruction) error {
	err := control.KeepOnly(control.FileCapabilities...)
	if err == nil {
		err = seccomp.SetFilter(filter)
	}
	if err != nil {
		return fmt.Errorf("confine the keeper: %w", err)
	}
	return nil
}

// CompileFilter allows the calls of Go's runtime, the control sockets and the file server, and
// more. Any other fails with ENOSYS. procSelfFD is -1 unless a folder is shared.
func CompileFilter(procSelfFD int, more ...uintptr) ([]bpf.Instruction, error) {
	rules := seccomp.NewSyscallRules()
	for _, call := range append([]uintptr{
		unix.SYS_BRK, unix.SYS_CLOCK_GETTIME, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2, unix.SYS_EXIT,
		unix.SYS_EXIT_GROUP, unix.SYS_FUTEX, unix.SYS_GETPID, unix.SYS_GETRANDOM, unix.SYS_GETTID, unix.SYS_MADVISE,
		unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_NANOSLEEP, unix.SYS_RESTART_SYSCALL, unix.SYS_RT_SIGACTION,
		unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SCHED_GETAFFINITY, unix.SYS_SCHED_YIELD,
		unix.SYS_SIGALTSTACK, unix.SYS_TGKILL,

		unix.SYS_ACCEPT4, unix.SYS_GETSOCKNAME, unix.SYS_GETSOCKOPT, unix.SYS_KILL, unix.SYS_MEMFD_CREATE, unix.SYS_PPOLL, unix.SYS_RECVMSG,
		unix.SYS_SENDMSG, unix.SYS_SHUTDOWN, unix.SYS_SOCKETPAIR, unix.SYS_WAIT4,

		unix.SYS_CLOSE, unix.SYS_DUP, unix.SYS_FALLOCATE, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHOWNAT,
		unix.SYS_FCNTL, unix.SYS_FGETXATTR, unix.SYS_FSTAT, unix.SYS_FSTATFS, unix.SYS_FSYNC, unix.SYS_FTRUNCATE,
		unix.SYS_GETDENTS64, unix.SYS_LINKAT, unix.SYS_LSEEK, unix.SYS_MKDIRAT, unix.SYS_MKNODAT, unix.SYS_OPENAT,
		unix.SYS_PREAD64, unix.SYS_PWRITE64, unix.SYS_READ, unix.SYS_READLINKAT, unix.SYS_RENAMEAT2, unix.SYS_STATX,
		unix.SYS_SYMLINKAT, unix.SYS_SYNCFS, unix.SYS_UNLINKAT, unix.SYS_UTIMENSAT, unix.SYS_WRITE,
	}, more...) {
		rules.Set(call, seccomp.MatchAll{})
	}
	rules.Set(unix.SYS_CLONE, seccomp.PerArg{seccomp.BitsAllowlist(threadFlags)})
	if procSelfFD >= 0 {
		rules.Set(unix.SYS_DUP3, seccomp.PerArg{seccomp.AnyValue{}, seccomp.AnyValue{}, seccomp.EqualTo(unix.O_CLOEXEC)})
		rules.Set(unix.SYS_FCHDIR, seccomp.PerArg{seccomp.EqualTo(procSelfFD)})
		rules.Set(unix.SYS_INOTIFY_INIT1, seccomp.PerArg{seccomp.EqualTo(unix.IN_CLOEXEC | unix.IN_NONBLOCK)})
		rules.Set(unix.SYS_INOTIFY_ADD_WATCH, seccomp.MatchAll{})
		rules.Set(unix.SYS_INOTIFY_RM_WATCH, seccomp.MatchAll{})
	}
	program := seccomp.Program{
		RuleSets: []seccomp.RuleSet{{Rules: seccomp.DenyNewExecMappings}, {Rules: rules, Action: seccomp.Allow}},
		Options:  seccomp.ProgramOptions{DefaultAction: seccomp.ReturnError.Code(uint16(unix.ENOSYS)), SkipOptimizations: true},
	}
	filter, _, err := program.Build()
	return filter, err
}

// threadFlags are those with which Go starts a thread.
const threadFlags = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_SYSVSEM | unix.CLONE_THREAD | unix.CLONE_SETTLS
