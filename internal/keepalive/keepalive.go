// Package keepalive tells when a process has had nothing to do for long enough.
package keepalive

import (
	"sync"
	"time"
)

// Tracker counts the reasons to stay.
type Tracker struct {
	timeout func() time.Duration
	idle    chan struct{}

	mu    sync.Mutex
	holds int
	spell int // counts the quiet spells, so that an old timer knows itself
	timer *time.Timer
}

// New returns a tracker. It asks timeout at the start of each quiet spell; 0 is
// never. The first spell starts when the first hold is released.
func New(timeout func() time.Duration) *Tracker {
	return &Tracker{timeout: timeout, idle: make(chan struct{}, 1)}
}

// Idle receives when a quiet spell has lasted its time.
func (t *Tracker) Idle() <-chan struct{} { return t.idle }

// Hold is a reason to stay, until release is called.
func (t *Tracker) Hold() (release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holds++
	t.spell++
	if t.timer != nil {
		t.timer.Stop()
	}
	return sync.OnceFunc(t.release)
}

func (t *Tracker) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holds--; t.holds > 0 {
		return
	}
	if timeout, spell := t.timeout(), t.spell; timeout > 0 {
		t.timer = time.AfterFunc(timeout, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.spell == spell && len(t.idle) == 0 {
				t.idle <- struct{}{}
			}
		})
	}
}
