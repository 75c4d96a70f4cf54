package sentry

import (
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
)

// smallRead is the size of a read during the head start.
const smallRead = 64 << 10

// pageLoader paces gVisor's loading of saved pages. Left alone, it reads 4 MiB at
// a time on every CPU, and each page that a waking guest needs waits behind that.
// With small reads, one at a time, a wake does not grow with memory.
//
// The zero pageLoader does nothing.
type pageLoader struct {
	load      reflect.Value // *pgalloc.AsyncPagesFileLoad
	largeRead uint64
	bytes     int64 // of all the saved pages
	loaded    *uint64
}

// slowPageLoader shrinks the reads of the restore in progress.
func slowPageLoader(manager containerManager, bytes int64) pageLoader {
	loader := private(reflect.ValueOf(manager), "restorer", "asyncMFLoader")
	private(loader, "mainMFStartWg").Addr().Interface().(interface{ Wait() }).Wait()
	load := private(loader, "apfl")
	if load.IsNil() {
		// The restore is about to fail.
		return pageLoader{}
	}
	p := pageLoader{load: load, largeRead: private(load, "maxReadBytes").Uint(), bytes: bytes}
	p.loaded = private(load, "bytesLoaded").Addr().Interface().(*uint64)
	p.setReadSize(smallRead)
	return p
}

// unloaded returns the most that is still to be read.
func (p pageLoader) unloaded() int64 {
	if p.loaded == nil {
		return 0
	}
	return p.bytes - int64(atomic.LoadUint64(p.loaded))
}

// oneAtATime undoes the restore's own last act, which is to let reads overlap.
func (p pageLoader) oneAtATime() {
	if p.load.IsValid() {
		private(p.load, "throttled").Addr().Interface().(*atomicbitops.Bool).Store(true)
	}
}

// hurry loads the rest at full speed.
func (p pageLoader) hurry() {
	if p.load.IsValid() {
		p.setReadSize(p.largeRead)
		p.load.Interface().(*pgalloc.AsyncPagesFileLoad).Unthrottle()
	}
}

// setReadSize must not change the size under a read that is being put together.
// The loader begins one only under its lock, and issues it straight after.
func (p pageLoader) setReadSize(bytes uint64) {
	lock := private(p.load, "mu").Addr().Interface().(sync.Locker)
	for set := false; !set; runtime.Gosched() {
		lock.Lock()
		if set = private(p.load, "curOp").IsNil(); set {
			private(p.load, "maxReadBytes").SetUint(bytes)
		}
		lock.Unlock()
	}
}
