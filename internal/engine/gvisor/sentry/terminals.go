package sentry

import (
	"bytes"
	"reflect"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/devpts"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	gvisorsync "gvisor.dev/gvisor/pkg/sync"
	"gvisor.dev/gvisor/pkg/waiter"
)

// gVisor's terminals process their output a byte at a time, and give 4 KiB of it to each
// read, which comes to about 15 MB/s. The rest of a large write waits, unprocessed, in a
// second queue. A read that finds output there takes it in bulk instead.

// speedUpTerminals wraps read(2). It must be called before any guest code runs.
func speedUpTerminals() {
	for _, table := range kernel.SyscallTables() {
		if table.Arch != arch.Host {
			continue
		}
		call := table.Table[unix.SYS_READ]
		read := call.Fn
		call.Fn = func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			if n := readInBulk(t, args); n > 0 {
				return uintptr(n), nil, nil
			}
			return read(t, number, args)
		}
		table.Table[unix.SYS_READ] = call
		table.Init()
	}
}

const (
	leastBulk = 8 << 10
	mostBulk  = 256 << 10
)

// readInBulk returns 0 if the read is to be left to gVisor.
func readInBulk(t *kernel.Task, args arch.SyscallArguments) int {
	size := args[2].SizeT()
	if size < leastBulk {
		return 0
	}
	file := t.GetFile(args[0].Int())
	if file == nil {
		return 0
	}
	defer file.DecRef(t)
	if !file.IsReadable() || !isTerminalMaster(file) {
		return 0
	}
	out := outputOf(file)
	n := out.take(int(min(size, mostBulk)), func(data []byte) bool {
		_, err := t.CopyOutBytes(args[1].Pointer(), data)
		return err == nil
	})
	if n > 0 {
		t.IOUsage().AccountReadSyscall(int64(n))
		out.writers.Notify(waiter.WritableEvents)
		out.readers.Notify(waiter.ReadableEvents)
	}
	return n
}

func isTerminalMaster(file *vfs.FileDescription) bool {
	if _, onTerminals := file.Mount().Filesystem().FilesystemType().(*devpts.FilesystemType); !onTerminals {
		return false
	}
	return reflect.TypeOf(file.Impl()).Elem().Name() == "masterFileDescription"
}

// terminalOutput is the private state of a terminal's output.
type terminalOutput struct {
	settingsMu *gvisorsync.RWMutex // taken before mu
	settings   *linux.KernelTermios
	packets    *bool

	mu               *gvisorsync.Mutex
	column           *int
	ready            *[]byte // processed
	readable         *bool
	waiting          *[][]byte
	waitingBytes     *uint64
	readers, writers *waiter.Queue
}

func field[T any](v reflect.Value, name string) *T { return private(v, name).Addr().Interface().(*T) }

func outputOf(master *vfs.FileDescription) terminalOutput {
	discipline := private(reflect.ValueOf(master.Impl()), "t", "ld")
	queue := private(discipline, "outQueue")
	return terminalOutput{
		field[gvisorsync.RWMutex](discipline, "termiosMu"), field[linux.KernelTermios](discipline, "termios"), field[bool](discipline, "packet"),
		field[gvisorsync.Mutex](queue, "mu"), field[int](discipline, "column"), field[[]byte](queue, "readBuf"), field[bool](queue, "readable"),
		field[[][]byte](queue, "waitBuf"), field[uint64](queue, "waitBufLen"),
		field[waiter.Queue](discipline, "masterWaiter"), field[waiter.Queue](discipline, "replicaWaiter"),
	}
}

var bulkBuffers = sync.Pool{New: func() any { return new([mostBulk + 2]byte) }}

// take gives deliver up to size bytes of output, and consumes them if it accepts them. It
// takes nothing under settings that do more than turn LF into CR LF.
func (o terminalOutput) take(size int, deliver func([]byte) bool) int {
	o.settingsMu.RLock()
	defer o.settingsMu.RUnlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	flags := o.settings.OutputFlags
	crlf := flags&(linux.OPOST|linux.ONLCR) == linux.OPOST|linux.ONLCR
	if *o.waitingBytes == 0 || *o.packets || flags&linux.OPOST != 0 && flags&(linux.OCRNL|linux.ONOCR|linux.ONLRET|linux.TABDLY) != 0 {
		return 0
	}
	buf := bulkBuffers.Get().(*[mostBulk + 2]byte)
	defer bulkBuffers.Put(buf)
	// One byte more is processed than is given, because gVisor looks in the second queue
	// only after a read of the first.
	out, waiting, taken := append(buf[:0], *o.ready...), *o.waiting, 0
	for len(waiting) > 0 && len(out) <= size {
		var n int
		out, n = appendOutput(out, waiting[0][taken:], size+1, crlf)
		if taken += n; taken == len(waiting[0]) {
			waiting, taken = waiting[1:], 0
		}
	}
	given := min(size, len(out))
	if !deliver(out[:given]) {
		return 0
	}
	*o.ready, *o.readable, *o.waitingBytes = append([]byte(nil), out[given:]...), given < len(out), 0
	if *o.waiting = append([][]byte(nil), waiting...); len(waiting) > 0 {
		(*o.waiting)[0] = waiting[0][taken:]
	}
	for _, part := range *o.waiting {
		*o.waitingBytes += uint64(len(part))
	}
	*o.column = len(out) - 1 - bytes.LastIndexAny(out, "\r\n")
	return given
}

// appendOutput processes from until out holds limit bytes, or one more, and returns how
// much of from that took.
func appendOutput(out, from []byte, limit int, crlf bool) ([]byte, int) {
	rest := from
	for len(rest) > 0 && len(out) < limit {
		line := rest[:min(len(rest), limit-len(out))]
		if i := bytes.IndexByte(line, '\n'); crlf && i >= 0 {
			out, rest = append(append(out, line[:i]...), '\r', '\n'), rest[i+1:]
		} else {
			out, rest = append(out, line...), rest[len(line):]
		}
	}
	return out, len(from) - len(rest)
}
