package host

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector keeps a large heap from doubling between collections, now and after each one. Such
// a heap is the gateway's buffers, which hold no pointers and so are quick to collect.
func paceCollector() {
	const large, usual, tight = 128 << 20, 100, 25
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var after func(percent int)
	after = func(percent int) {
		wanted := usual
		if metrics.Read(live); live[0].Value.Uint64() > large {
			wanted = tight
		}
		if wanted != percent {
			debug.SetGCPercent(wanted)
		}
		runtime.AddCleanup(new(*byte), after, wanted)
	}
	after(usual)
}
