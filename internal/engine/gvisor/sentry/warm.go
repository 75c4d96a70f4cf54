package sentry

import (
	"context"
	"io"
	"runtime/debug"
	"time"

	"gvisor.dev/gvisor/pkg/sentry/platform"
	"gvisor.dev/gvisor/pkg/state"
)

// What makes the first moments of a sandbox quick. None of it changes a result.

// headStart is how long a guest that has just begun to run has the CPUs to itself.
const headStart = 150 * time.Millisecond

// warmCodec has gVisor hash its types now, beside the boot, and not at the first
// save or restore.
func warmCodec() {
	state.EnableGraphEngine(true)
	go func() { _, _ = state.Save(context.Background(), io.Discard, new(int)) }()
}

// warmAddressSpaces fills the platform's pool with the host processes that PID 1
// and the first command will run in.
func warmAddressSpaces(p platform.Platform) {
	for range 2 {
		if space, err := p.NewAddressSpace(platform.AddressSpaceOptions{}); err == nil {
			defer space.Release()
		}
	}
}

// endHeadStart lets the work that was held back go on.
func (s *sentry) endHeadStart() {
	s.pages.hurry()
	// The keeper starts a sentry with a lazier collector.
	debug.SetGCPercent(100)
}
