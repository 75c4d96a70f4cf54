package sentry

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/sentry/kernel"

	"lull/internal/engine/control"
)

// How control.HeadroomMiB is spent. The rest is for the keeper, for a save, and for what
// the guest takes before it is stopped.
const (
	// kernelAllowance is what the guest's kernel may cost before that counts as the guest's use.
	kernelAllowance = 64 << 20
	// maxGrace is how far over the limit memory that outlives its process may push the guest.
	maxGrace = 64 << 20
	// overshoot is how far over the limit the guest may get between two looks.
	overshoot = 32 << 20
)

const (
	// fillRate is the most bytes that one CPU can take in a second.
	fillRate = 4 << 30
	// faultBytes is what gVisor maps for one fault.
	faultBytes = 2 << 20
	// spaceCost is about what the host spends on the process behind each of the guest's.
	spaceCost = 256 << 10
	// pagesPerTable is how many pages the guest can use for each that the host needs to index them.
	pagesPerTable = 128
)

// limiter holds the guest to its memory limit, which gVisor does not.
//
// The guest's memory is one host file, in which a page takes room once it is touched.
// The sentry sees only the first touch in each 2 MiB. So the limiter looks as soon as the
// guest could have used up its room, going by the count of those faults and, while any
// thread runs, by the clock. An idle guest is not looked at.
type limiter struct {
	// Set before the guest runs.
	statm  *os.File
	cpus   int
	limit  int64
	kernel *kernel.Kernel
	pages  pageLoader
	timer  *time.Timer

	spaces   atomic.Int64 // address spaces
	heap     atomic.Int64 // the sentry's own bytes, at the timer's last look
	grace    atomic.Int64 // added to the limit
	promised atomic.Int64 // bytes that calls in flight may yet take
	unspent  atomic.Int64 // the room at the last check, less faultBytes for each fault since
	watching atomic.Bool  // the timer is set
	// shortage is set while the guest is over its limit, and closed when that ends.
	// Meanwhile no thread returns to its program.
	shortage atomic.Pointer[chan struct{}]
	// acting is held to choose and kill, and while the guest is frozen.
	acting sync.Mutex
}

// newLimiter returns the limiter of a frozen guest. It must precede the kernel.
func newLimiter(statm *os.File, cpus int) (*limiter, error) {
	l := &limiter{statm: statm, cpus: cpus}
	l.acting.Lock()
	l.wrapSystemCalls()
	return l, l.wrapPlatform()
}

// attach is called once the kernel that is to run exists.
func (l *limiter) attach(k *kernel.Kernel, limit int64, pages pageLoader) {
	l.kernel, l.limit, l.pages = k, limit, pages
	l.timer = time.AfterFunc(time.Hour, l.look)
	l.timer.Stop()
	// What was borne before a save is borne after it.
	l.tolerate()
}

// used counts saved pages that are still to be loaded, and no file cache.
func (l *limiter) used() int64 {
	file := l.kernel.MemoryFile()
	held, _ := file.TotalUsage()
	guest := int64(held)
	if file.IsAsyncLoading() {
		guest += l.pages.unloaded()
	}
	return guest + max(0, l.heap.Load()+l.spaces.Load()*spaceCost+guest/pagesPerTable-kernelAllowance)
}

func (l *limiter) room() int64 { return l.limit + l.grace.Load() - l.used() }

// tolerate leaves room to run a command beside what is used now.
func (l *limiter) tolerate() { l.grace.Store(min(max(0, l.used()+maxGrace/2-l.limit), maxGrace)) }

// promise sets bytes aside, if that leaves spare. The caller takes them off l.promised.
func (l *limiter) promise(bytes, spare int64) bool {
	if bytes > l.limit {
		return false
	}
	if l.promised.Add(bytes)+spare <= l.limit-l.used() {
		return true
	}
	l.promised.Add(-bytes)
	return false
}

func (l *limiter) noteFault() {
	if l.unspent.Add(-faultBytes) < 0 {
		l.check()
	}
}

// check begins a shortage if the guest is over its limit.
func (l *limiter) check() {
	room := l.room()
	if l.unspent.Store(room); room < 0 && l.shortage.Load() == nil {
		if relieved := make(chan struct{}); l.shortage.CompareAndSwap(nil, &relieved) {
			go func() {
				l.relieve()
				l.shortage.Store(nil)
				close(relieved)
			}()
		}
	}
}

// watch is called as a thread runs.
func (l *limiter) watch() {
	if !l.watching.Load() && !l.watching.Swap(true) {
		seconds := float64(max(0, l.room())+overshoot) / fillRate / float64(l.cpus)
		l.timer.Reset(max(time.Duration(seconds*float64(time.Second)), time.Millisecond))
	}
}

func (l *limiter) look() {
	l.measureHeap()
	if l.grace.Load() > 0 && l.used() < l.limit-maxGrace/2 {
		l.grace.Store(0)
	}
	l.check()
	// In this order, a thread that starts to run meanwhile is not missed.
	if l.watching.Store(false); slices.ContainsFunc(l.kernel.TaskSet().Root.Tasks(), isBusy) {
		l.watch()
	}
}

// isBusy counts a wait for the host's disk, which gVisor's own count of running threads does not.
func isBusy(t *kernel.Task) bool {
	state := t.TaskGoroutineState()
	return state == kernel.TaskGoroutineRunningApp || state == kernel.TaskGoroutineRunningSys || state == kernel.TaskGoroutineBlockedUninterruptible
}

func (l *limiter) measureHeap() { l.heap.Store(control.PrivateBytes(l.statm)) }
