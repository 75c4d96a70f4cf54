package sentry

import (
	"bytes"
	"reflect"
	"slices"
	"sync"

	"gvisor.dev/gvisor/pkg/abi/linux"
	gvisorsync "gvisor.dev/gvisor/pkg/sync"
	"gvisor.dev/gvisor/pkg/waiter"
)

// mostBulk is the most output that is moved at once, and that is processed ahead of a reader.
const mostBulk = 128 << 10

// terminalOutput is the private state of a terminal's output. It is in two queues: what
// has been processed, and behind that what has not. gVisor looks in the second only
// after a read of the first.
type terminalOutput struct {
	settingsMu *gvisorsync.RWMutex // taken before mu
	settings   *linux.KernelTermios
	packets    *bool

	mu               *gvisorsync.Mutex
	column           *int
	ready            *[]byte
	readable         *bool
	waiting          *[][]byte
	waitingBytes     *uint64
	readers, writers *waiter.Queue
}

func field[T any](v reflect.Value, name string) *T { return private(v, name).Addr().Interface().(*T) }

func outputOf(terminal reflect.Value) terminalOutput {
	discipline := private(terminal, "ld")
	queue := private(discipline, "outQueue")
	return terminalOutput{
		field[gvisorsync.RWMutex](discipline, "termiosMu"), field[linux.KernelTermios](discipline, "termios"), field[bool](discipline, "packet"),
		field[gvisorsync.Mutex](queue, "mu"), field[int](discipline, "column"), field[[]byte](queue, "readBuf"), field[bool](queue, "readable"),
		field[[][]byte](queue, "waitBuf"), field[uint64](queue, "waitBufLen"),
		field[waiter.Queue](discipline, "masterWaiter"), field[waiter.Queue](discipline, "replicaWaiter"),
	}
}

// locked calls move unless the settings do more than turn LF into CR LF, and returns how
// much it moved.
func (o terminalOutput) locked(move func() int) int {
	o.settingsMu.RLock()
	defer o.settingsMu.RUnlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	if *o.packets || o.settings.OEnabled(linux.OPOST) && o.settings.OutputFlags&(linux.OCRNL|linux.ONOCR|linux.ONLRET|linux.TABDLY) != 0 {
		return 0
	}
	n := move()
	*o.readable = len(*o.ready) > 0
	return n
}

func (o terminalOutput) process(data []byte) {
	ready := *o.ready
	if o.settings.OEnabled(linux.OPOST | linux.ONLCR) {
		ready = slices.Grow(ready, len(data)+bytes.Count(data, []byte{'\n'}))
		for i := bytes.IndexByte(data, '\n'); i >= 0; i = bytes.IndexByte(data, '\n') {
			ready, data, *o.column = append(append(ready, data[:i]...), '\r', '\n'), data[i+1:], 0
		}
	}
	*o.ready, *o.column = append(ready, data...), *o.column+len(data)
}

var bulkBuffers = sync.Pool{New: func() any { return new([mostBulk]byte) }}

// put adds up to size bytes, which fill supplies, and returns how many.
func (o terminalOutput) put(size int, fill func([]byte) bool) int {
	n := o.locked(func() int {
		if *o.waitingBytes > 0 || len(*o.ready) >= mostBulk {
			return 0
		}
		buf := bulkBuffers.Get().(*[mostBulk]byte)
		defer bulkBuffers.Put(buf)
		data := buf[:min(size, mostBulk)]
		if !fill(data) {
			return 0
		}
		o.process(data)
		return len(data)
	})
	if n > 0 {
		o.readers.Notify(waiter.ReadableEvents)
	}
	return n
}

// take gives deliver up to size bytes, and consumes them if it accepts them.
func (o terminalOutput) take(size int, deliver func([]byte) bool) int {
	size = min(size, mostBulk)
	more := false
	n := o.locked(func() int {
		for len(*o.waiting) > 0 && len(*o.ready) <= size {
			o.process((*o.waiting)[0])
			*o.waitingBytes -= uint64(len((*o.waiting)[0]))
			(*o.waiting)[0], *o.waiting = nil, (*o.waiting)[1:]
		}
		ready := *o.ready
		n := min(size, len(ready))
		if n == 0 || !deliver(ready[:n]) {
			return 0
		}
		// A save would keep all of an idle buffer.
		if *o.ready, more = nil, n < len(ready); more {
			*o.ready = ready[:copy(ready, ready[n:])]
		}
		return n
	})
	if n > 0 {
		o.writers.Notify(waiter.WritableEvents)
	}
	if more {
		o.readers.Notify(waiter.ReadableEvents)
	}
	return n
}
