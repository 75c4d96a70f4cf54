package inside

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/wire"
	"lull/internal/link"
)

// The sandbox's cgroups. The limit is on the commands, so that running out of memory never ends PID 1.
const (
	sandboxGroup  = cgroupRoot + "/sandbox"
	ownGroup      = sandboxGroup + "/init"
	commandsGroup = sandboxGroup + "/commands"
	controllers   = "+cpu +cpuset +io +memory +pids"
)

// guest is the init's hold on the guest program.
type guest struct {
	pid           int
	link, console *os.File
	// steps has the guest say how each part of Enter went, and wait between them.
	steps *os.File
	// reading keeps the console's output in order.
	reading sync.Mutex
	output  [32 << 10]byte
}

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	// Ours takes all that a host may have in flight, so that a frozen guest holds up no order.
	err = errors.Join(unix.SetNonblock(fds[0], true),
		unix.SetsockoptInt(fds[0], unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 16<<20), unix.SetsockoptInt(fds[1], unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 512<<10))
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), err
}

// startGuest starts the program before there is a disk, so that a fast start finds it running.
func startGuest() (*guest, error) {
	err := inTurn(writing(cgroupRoot+"/cgroup.subtree_control", controllers), func() error { return os.Mkdir(sandboxGroup, 0o755) })
	if err != nil {
		return nil, err
	}
	g := new(guest)
	var link, console, steps, group *os.File
	var errs [4]error
	g.link, link, errs[0] = socketPair()
	g.steps, steps, errs[1] = socketPair()
	g.console, console, errs[2] = os.Pipe()
	group, errs[3] = os.Open(sandboxGroup)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	g.pid, err = syscall.ForkExec(wire.InitPath, []string{guestProgram}, &syscall.ProcAttr{
		Env:   []string{"HOME=/", "GOMAXPROCS=1", enterMark + "=1"},
		Files: []uintptr{link.Fd(), console.Fd(), console.Fd(), steps.Fd()},
		Sys: &syscall.SysProcAttr{
			Setsid: true, UseCgroupFD: true, CgroupFD: int(group.Fd()),
			Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP,
		},
	})
	return g, errors.Join(err, link.Close(), console.Close(), steps.Close(), group.Close())
}

// await returns the outcome of the guest's next step.
func (g *guest) await() error {
	var said [512]byte
	n, err := g.steps.Read(said[:])
	if err == nil && string(said[:n]) != stepDone {
		err = errors.New(string(said[:n]))
	}
	return err
}

func (g *guest) start(memoryMiB int) error {
	return inTurn(writing(commandsGroup+"/memory.max", strconv.Itoa(memoryMiB<<20)), func() error { return g.freeze(false) },
		func() error { _, err := g.steps.WriteString(stepDone); return err }, g.await)
}

// freeze need not wait: no program returns from the kernel once it has been asked.
func (*guest) freeze(frozen bool) error {
	if frozen {
		return writing(sandboxGroup+"/cgroup.freeze", "1")()
	}
	return writing(sandboxGroup+"/cgroup.freeze", "0")()
}

// relay passes on the guest's packets and output until it ends.
func (g *guest) relay(keeper *wire.Writer) error {
	console, err := g.console.SyscallConn()
	if err != nil {
		return err
	}
	drain := func(fd uintptr) {
		g.reading.Lock()
		defer g.reading.Unlock()
		// One pipeful is all that can be older than this call.
		for left := 64 << 10; left >= 0; {
			n, _ := unix.Read(int(fd), g.output[:])
			if n <= 0 {
				return
			}
			_, left = keeper.Send(wire.Console, g.output[:n]), left-n
		}
	}
	go func() { _ = console.Read(func(fd uintptr) bool { drain(fd); return false }) }()
	for packet := make([]byte, 2*link.MaxMessage); ; {
		n, err := g.link.Read(packet)
		// What a program wrote comes before the news of its end.
		if _ = console.Control(drain); err != nil {
			return fmt.Errorf("the sandbox's first process has ended, with status %#x", await(g.pid))
		}
		if err := keeper.Send(wire.Link, packet[:n]); err != nil {
			return err
		}
	}
}
