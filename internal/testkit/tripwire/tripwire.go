// Package tripwire stops running processes at each of their steps, so that a test can put a
// fault there. A step is a system call that changes a file under one folder, or that starts,
// commands or kills another process. It uses ptrace, and the programs need no hook.
package tripwire

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Step is a call that is about to be made.
type Step struct {
	// Name is the call and its object, with * for what differs between runs.
	Name string
	// Repeat marks a call that only carries on the one before, as the writes of one commit do.
	Repeat bool
	// Disk marks a call that a failing disk can refuse, and Grows one that a full disk can.
	Disk, Grows bool
}

// Decide is called while the step waits. An errno other than 0 fails a call to the disk, which then
// does nothing. Unless more, the processes are let go.
type Decide func(Step) (errno unix.Errno, more bool)

// Set watches processes, but not their children, until remove is called. That needs the first to
// ignore SIGURG.
func Set(folder string, pids []int, decide Decide) (remove func(), err error) {
	t := &tracer{folder: folder + "/", decide: decide, refused: map[int]unix.Errno{}}
	attached, done := make(chan error), make(chan struct{})
	onOwnThread(func() {
		defer close(done)
		err := attach(pids)
		if attached <- err; err == nil {
			t.follow()
		}
	})
	return func() {
		t.removed.Store(true)
		select {
		case <-done:
		default:
			_ = unix.Kill(pids[0], unix.SIGURG)
			<-done
		}
	}, <-attached
}

// onOwnThread runs work on a thread that then ends, which lets go of all that it traces.
func onOwnThread(work func()) {
	go func() {
		if runtime.LockOSThread(); unix.Gettid() != os.Getpid() {
			work()
			return
		}
		// The main thread never ends.
		defer runtime.UnlockOSThread()
		moved := make(chan struct{})
		onOwnThread(func() {
			close(moved)
			work()
		})
		<-moved
	}()
}

func attach(pids []int) error {
	seized := map[int]bool{}
	// A thread may start meanwhile.
	for before := -1; before != len(seized); {
		before = len(seized)
		for _, pid := range pids {
			threads, _ := os.ReadDir(fmt.Sprint("/proc/", pid, "/task"))
			for _, thread := range threads {
				tid, _ := strconv.Atoi(thread.Name())
				_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(tid), 0, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE, 0, 0)
				if errno == 0 {
					seized[tid] = true
					_ = unix.PtraceInterrupt(tid)
				}
			}
		}
	}
	for _, pid := range pids {
		if !seized[pid] {
			return fmt.Errorf("process %d cannot be traced", pid)
		}
	}
	return nil
}

type tracer struct {
	folder string
	decide Decide
	last   string
	// refused holds what each thread's present call is to return.
	refused map[int]unix.Errno
	done    bool
	removed atomic.Bool
}

func (t *tracer) follow() {
	for len(t.refused) > 0 || !t.done && !t.removed.Load() {
		var status unix.WaitStatus
		// These flags leave this process's own children to whoever waits for them.
		tid, err := unix.Wait4(-1, &status, unix.WCLONE|unix.WNOTHREAD, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return
		} else if !status.Stopped() {
			delete(t.refused, tid)
			continue
		}
		signal := status.StopSignal()
		if signal == unix.SIGTRAP|0x80 {
			signal = 0
			t.atCall(tid)
		} else if status>>16 != 0 {
			signal = 0
		}
		_ = unix.PtraceSyscall(tid, int(signal))
	}
}

// call is struct ptrace_syscall_info, as it is on entry.
type call struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
}

func (t *tracer) atCall(tid int) {
	if errno, ok := t.refused[tid]; ok {
		delete(t.refused, tid)
		setRegister(tid, 0, -uint64(errno))
		return
	}
	var c call
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid), unsafe.Sizeof(c), uintptr(unsafe.Pointer(&c)), 0, 0)
	if c.op != unix.PTRACE_SYSCALL_INFO_ENTRY || t.done || t.removed.Load() {
		return
	}
	step := t.classify(tid, c)
	if step.Name == "" {
		return
	}
	step.Repeat, t.last = step.Name == t.last, step.Name
	errno, more := t.decide(step)
	if t.done = !more; errno != 0 {
		// A seccomp filter would punish a call that is skipped, so it gets a bad descriptor or path.
		f := fileCalls[c.number]
		if t.refused[tid] = errno; f.named {
			f.arg++
		}
		setRegister(tid, 1+f.arg, ^uint64(0))
	}
}

// setRegister fails only for a thread that has been killed.
func setRegister(tid, index int, value uint64) {
	var all unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &all) == nil {
		*registers(&all)[index] = value
		_ = unix.PtraceSetRegs(tid, &all)
	}
}

// fileCalls gives the argument that is a descriptor. With named, the next is a path from there.
var fileCalls = map[uint64]struct {
	name         string
	arg          int
	named, grows bool
}{
	unix.SYS_OPENAT: {"create", 0, true, true}, unix.SYS_MKDIRAT: {"mkdir", 0, true, true}, unix.SYS_LINKAT: {"link", 2, true, true},
	unix.SYS_RENAMEAT: {"rename to", 2, true, true}, unix.SYS_RENAMEAT2: {"rename to", 2, true, false}, unix.SYS_UNLINKAT: {"unlink", 0, true, false},
	unix.SYS_WRITE: {"write", 0, false, true}, unix.SYS_PWRITE64: {"write", 0, false, true}, unix.SYS_WRITEV: {"write", 0, false, true},
	unix.SYS_PWRITEV: {"write", 0, false, true}, unix.SYS_PWRITEV2: {"write", 0, false, true},
	unix.SYS_FALLOCATE: {"allocate", 0, false, true}, unix.SYS_FTRUNCATE: {"truncate", 0, false, false},
	unix.SYS_FSYNC: {"sync", 0, false, false}, unix.SYS_FDATASYNC: {"sync", 0, false, false},
}

// varying matches ids, random names and serial numbers.
var varying = regexp.MustCompile(`[A-Z2-7]{26}|[a-z0-9]{10,}|\d+`)

func (t *tracer) classify(tid int, c call) Step {
	switch c.number {
	case unix.SYS_SYNCFS:
		return Step{Name: "sync the file system", Disk: true}
	case unix.SYS_PIDFD_SEND_SIGNAL:
		return Step{Name: "kill"}
	case unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
		t.last = ""
		return Step{Name: "send"}
	case unix.SYS_CLONE, unix.SYS_CLONE3:
		if c.number == unix.SYS_CLONE3 || c.args[0]&unix.CLONE_THREAD == 0 {
			return Step{Name: "spawn"}
		}
	case unix.SYS_FCNTL:
		// SQLite locks between one commit and the next.
		if c.args[1] == unix.F_SETLK || c.args[1] == unix.F_OFD_SETLK {
			t.last = ""
		}
	}
	f, known := fileCalls[c.number]
	if !known || c.number == unix.SYS_OPENAT && c.args[2]&unix.O_CREAT == 0 {
		return Step{}
	}
	path, _ := os.Readlink(fmt.Sprint("/proc/", tid, "/fd/", int32(c.args[f.arg])))
	if f.named {
		if name := readString(tid, c.args[f.arg+1]); filepath.IsAbs(name) {
			path = name
		} else {
			path += "/" + name
		}
	}
	path, inside := strings.CutPrefix(path, t.folder)
	if !inside || strings.HasSuffix(path, "host.log") {
		return Step{}
	}
	// To remove a tree is one step.
	parts, depth := strings.Split(varying.ReplaceAllString(path, "*"), "/"), 6
	if c.number == unix.SYS_UNLINKAT {
		depth = 3
	}
	return Step{Name: f.name + " " + filepath.Join(parts[:min(depth, len(parts))]...), Disk: true, Grows: f.grows}
}

func readString(tid int, address uint64) string {
	text := make([]byte, 512)
	local := unix.Iovec{Base: &text[0], Len: uint64(len(text))}
	_, _ = unix.ProcessVMReadv(tid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(text)}}, 0)
	text, _, _ = bytes.Cut(text, []byte{0})
	return string(text)
}
