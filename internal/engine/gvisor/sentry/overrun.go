package sentry

import (
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/platform"
)

// patience is how long memory that is being freed may fail to shrink.
const patience = time.Second

// relieve kills the greediest programs until the guest is within its limit. It is
// called during a shortage.
func (l *limiter) relieve() {
	l.acting.Lock()
	defer l.acting.Unlock()
	// A thread that touches pages which are already mapped would not come back by itself.
	for _, t := range l.kernel.TaskSet().Root.Tasks() {
		if t.TaskGoroutineState() == kernel.TaskGoroutineRunningApp {
			private(reflect.ValueOf(t), "p").Interface().(platform.Context).Interrupt()
		}
	}
	for l.reclaim(); l.room() < 0; {
		victim, found := l.greediest()
		// While it was being chosen, a program may have let go of enough.
		if l.awaitFreeing(); l.room() >= 0 {
			return
		}
		before := l.used()
		if !found {
			l.grace.Store(before + overshoot - l.limit)
			return
		}
		l.kill(victim)
		if l.reclaim(victim.processes...); before-l.used() < victim.bytes/2 {
			// Its memory has outlived it, and the next in line is not to blame for that.
			l.tolerate()
		}
	}
}

func (l *limiter) kill(victim program) {
	for _, process := range victim.processes {
		fmt.Fprintf(os.Stderr, "lull-sentry: out of memory: killed process %d %q, which held %d MiB of the sandbox's %d MiB\n",
			l.kernel.TaskSet().Root.IDOfThreadGroup(process), process.Leader().Name(), victim.bytes>>20, l.limit>>20)
		// This fails only for a process that has gone.
		_ = l.kernel.SendExternalSignalThreadGroup(process, kernel.SignalInfoPriv(linux.SIGKILL))
	}
}

// reclaim takes back all that can be had without another kill.
func (l *limiter) reclaim(killed ...*kernel.ThreadGroup) {
	file := l.kernel.MemoryFile()
	if file.IsAsyncLoading() {
		// Until then, pages that were freed unread still count, and nobody's can be told.
		l.pages.hurry()
		_ = file.AwaitLoadAll()
	}
	file.StartEvictions()
	file.WaitForEvictions()
	if l.awaitFreeing(killed...); l.heap.Load() > kernelAllowance/2 {
		debug.FreeOSMemory()
		l.measureHeap()
	}
}

// awaitFreeing waits for the processes that are ending, and for freed pages to reach the host.
func (l *limiter) awaitFreeing(killed ...*kernel.ThreadGroup) {
	l.await(func() bool {
		return slices.ContainsFunc(l.kernel.TaskSet().Root.Tasks(), func(t *kernel.Task) bool {
			// A thread that has just taken its SIGKILL shows no sign of it.
			return isEnding(t) || t.ExitState() == kernel.TaskExitNone && slices.Contains(killed, t.ThreadGroup())
		}) || l.releasing()
	})
}

// await waits while memory is being freed, which gVisor does not announce.
func (l *limiter) await(freeing func() bool) {
	least, since := l.used(), time.Now()
	for freeing() && time.Since(since) < patience {
		time.Sleep(time.Millisecond)
		if used := l.used(); used < least {
			least, since = used, time.Now()
		}
	}
}

func (l *limiter) releasing() bool {
	file := reflect.ValueOf(l.kernel.MemoryFile())
	lock := private(file, "mu").Addr().Interface().(sync.Locker)
	lock.Lock()
	defer lock.Unlock()
	return private(file, "haveWaste").Bool()
}

func isEnding(t *kernel.Task) bool {
	state := t.ExitState()
	return state == kernel.TaskExitInitiated || state == kernel.TaskExitNone && isKilled(t)
}

func isKilled(t *kernel.Task) bool {
	return t.PendingSignals()&linux.SignalSetOf(linux.SIGKILL) != 0
}
