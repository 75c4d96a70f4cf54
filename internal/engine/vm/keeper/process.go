package keeper

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/keeping"
	"lull/internal/engine/vm/kit"
)

// qemu is the process that runs the machine.
type qemu struct {
	*monitor
	pid            int
	wire, ethernet *os.File
	// These are its files in /proc.
	statm, pagemap, mem, maps *os.File
	ramAddress                int64
	// ended is closed once it has gone, and its last words are in the console.
	ended chan struct{}
	// complaint has the start of what it printed.
	complaint strings.Builder
}

// startQEMU gives up the view of the host's files, and returns while QEMU is still starting.
func startQEMU(dir string, vm *control.VM, boots bool, console *keeping.Console) (*qemu, error) {
	proc, err := os.OpenRoot("/proc")
	if err != nil {
		return nil, err
	}
	defer func() { _ = proc.Close() }()
	if err := enterRoot(dir, vm, boots); err != nil {
		return nil, err
	}
	var ours, theirs [ethernetFD + 1]*os.File
	defer func() { control.CloseFiles(theirs[:]...) }()
	for _, fd := range []int{unix.Stderr, monitorFD, wireFD, serialFD} {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, os.NewSyscallError("socketpair", err)
		}
		_ = unix.SetNonblock(ends[0], true)
		ours[fd], theirs[fd] = os.NewFile(uintptr(ends[0]), "qemu"), os.NewFile(uintptr(ends[1]), "qemu")
	}
	if ours[ethernetFD], theirs[ethernetFD], err = keeping.WidePair(); err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(int(ours[ethernetFD].Fd()), true); err != nil {
		return nil, err
	}
	q := &qemu{wire: ours[wireFD], ethernet: ours[ethernetFD], ended: make(chan struct{})}
	files := []uintptr{os.Stdin.Fd(), theirs[unix.Stderr].Fd()}
	for _, f := range theirs[unix.Stderr:] {
		files = append(files, f.Fd())
	}
	pidfd, err := q.spawn(arguments(vm, boots), files)
	if err != nil {
		return nil, fmt.Errorf("start QEMU: %w", err)
	}
	defer func() { _ = unix.Close(pidfd) }()
	if vm.MaxFileBytes > 0 {
		if err := unix.Prlimit(q.pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(vm.MaxFileBytes), Max: uint64(vm.MaxFileBytes)}, nil); err != nil {
			return nil, os.NewSyscallError("prlimit", err)
		}
	}
	q.monitor = newMonitor(ours[monitorFD], console.Report)
	go q.watch(ours[unix.Stderr], ours[serialFD], console)
	return q, q.openProc(proc, pidfd)
}

// spawn starts QEMU with no capability, in a namespace where it cannot name the keeper.
func (q *qemu) spawn(argv []string, files []uintptr) (pidfd int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// A program that root runs gets the capabilities of this thread's bounding and inheritable sets.
	for capability := uintptr(0); err == nil; capability++ {
		err = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
	}
	if !errors.Is(err, unix.EINVAL) {
		return -1, err
	}
	header, sets := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	if err := unix.Capget(header, &sets[0]); err != nil {
		return -1, err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	if err := unix.Capset(header, &sets[0]); err != nil {
		return -1, err
	}
	// QEMU would catch these and quit, even were they ignored.
	var blocked, before unix.Sigset_t
	for _, sig := range control.ShutdownSignals {
		blocked.Val[0] |= 1 << (sig.(unix.Signal) - 1)
	}
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before); err != nil {
		return -1, err
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
	q.pid, err = syscall.ForkExec(kit.QEMU, argv, &syscall.ProcAttr{Files: files, Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, PidFD: &pidfd}})
	return pidfd, err
}

// openProc opens QEMU's files in the host's /proc, where it has another number.
func (q *qemu) openProc(proc *os.Root, pidfd int) error {
	info, err := proc.ReadFile(fmt.Sprint("self/fdinfo/", pidfd))
	if err != nil {
		return err
	}
	_, rest, _ := strings.Cut(string(info), "\nPid:\t")
	pid, _, _ := strings.Cut(rest, "\n")
	for name, file := range map[string]**os.File{"statm": &q.statm, "pagemap": &q.pagemap, "mem": &q.mem, "maps": &q.maps} {
		if *file, err = proc.Open(pid + "/" + name); err != nil {
			return err
		}
	}
	return nil
}

// watch copies what QEMU and the guest's kernel print, until QEMU ends.
func (q *qemu) watch(own, serial io.Reader, console *keeping.Console) {
	defer close(q.ended)
	var both sync.WaitGroup
	both.Go(func() {
		for buffer := make([]byte, 4096); ; {
			n, err := serial.Read(buffer)
			if err != nil {
				return
			}
			_, _ = console.Write(bytes.ReplaceAll(buffer[:n], []byte("\r"), nil))
		}
	})
	for lines := bufio.NewScanner(own); lines.Scan(); {
		// It warns of this for any private mapping, lest another process share the file.
		if line := lines.Text(); !strings.Contains(line, "Discarding RAM in private file mappings") {
			if console.Report(line); q.complaint.Len() < 300 {
				q.complaint.WriteString(line + " ")
			}
		}
	}
	_, _ = io.Copy(io.Discard, own)
	both.Wait()
}

func (q *qemu) signal(sig unix.Signal) { _ = unix.Kill(q.pid, sig) }

// devicesPath is where the state of the devices goes in and out. The command that saves it is
// named for Xen, which also keeps its guests' memory apart, but it serves any accelerator.
const devicesPath = exchangeDir + "/" + control.DevicesFile

func (q *qemu) stage(devices *os.File) error {
	staged, err := os.Create(devicesPath)
	if err == nil {
		_, err = io.Copy(staged, devices)
		control.CloseFiles(staged)
	}
	return err
}

// await returns once the machine is whole, with its CPUs stopped.
func (q *qemu) await(boots bool, filled []*os.File) error {
	err := q.call("qmp_capabilities", nil)
	if err == nil && len(filled) > 0 {
		_, err = filled[0].Read(make([]byte, 1))
	}
	if err == nil && !boots {
		err = errors.Join(q.load(devicesPath), os.Remove(devicesPath))
	}
	if err != nil {
		q.signal(unix.SIGKILL)
		<-q.ended
		return fmt.Errorf("QEMU did not start: %s", cmp.Or(q.complaint.String(), err.Error()))
	}
	defer control.CloseFiles(q.maps)
	for lines := bufio.NewScanner(q.maps); lines.Scan(); {
		if strings.HasSuffix(lines.Text(), " /"+control.RAMFile) {
			_, err := fmt.Sscanf(lines.Text(), "%x-", &q.ramAddress)
			return err
		}
	}
	return errors.New("QEMU has not mapped the guest's memory")
}

func (q *qemu) saveDevices(to *os.File) error {
	if err := q.call("xen-save-devices-state", map[string]any{"filename": devicesPath, "live": false}); err != nil {
		return err
	}
	saved, err := os.OpenFile(devicesPath, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer control.CloseFiles(saved)
	// The filter allows only plain reads and writes.
	_, err = io.Copy(struct{ io.Writer }{to}, io.LimitReader(saved, 32<<20))
	return errors.Join(err, os.Remove(devicesPath))
}
