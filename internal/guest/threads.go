package guest

import (
	"runtime"
	"sync"
	"time"
)

var widened struct {
	sync.Mutex
	calls int
}

// widen gives PID 1 more threads of Go until narrow is called. With only one, each slow
// system call makes the runtime hand its work to another thread, which under gVisor costs
// several times the call.
func widen() (narrow func()) {
	change := func(by int) {
		widened.Lock()
		defer widened.Unlock()
		widened.calls += by
		runtime.GOMAXPROCS(1 + 5*max(0, min(widened.calls, 1)))
	}
	// The change stops the world, which a short call does not repay.
	soon := time.AfterFunc(3*time.Millisecond, func() { change(1) })
	return func() {
		if !soon.Stop() {
			change(-1)
		}
	}
}
