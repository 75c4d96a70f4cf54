// Package idle tells work from idleness, and keeps the timers that act on that. It knows
// nothing of sandboxes. docs/dozing.md has the rules.
package idle

import (
	"slices"
	"sync"
	"time"
)

// Tracker knows when one sandbox last worked, and what it is still doing.
type Tracker struct {
	stir func()

	mu      sync.Mutex
	last    time.Time
	lastWhy string
	probes  map[*probe]struct{}
	resting bool
}

// probe names the work that is going on at a moment, or nothing.
type probe func(now time.Time) string

// NewTracker returns a tracker that calls stir for the first work after a Rest.
func NewTracker(stir func()) *Tracker { return &Tracker{stir: stir} }

// Touch notes work that is already over. An empty why counts, and is never shown.
func (t *Tracker) Touch(why string) { t.TouchAt(time.Now(), why) }

// TouchAt is Touch for work that is only now heard of.
func (t *Tracker) TouchAt(at time.Time, why string) {
	t.mu.Lock()
	stirred := t.resting && at.After(t.last)
	if at.After(t.last) {
		t.last, t.lastWhy, t.resting = at, why, false
	}
	t.mu.Unlock()
	if stirred {
		t.stir()
	}
}

// Hold notes work that goes on until release is first called.
func (t *Tracker) Hold(why string) (release func()) {
	stop := t.watch(func(time.Time) string { return why })
	t.Touch("")
	return sync.OnceFunc(func() {
		t.mu.Lock()
		if !t.resting {
			t.last, t.lastWhy = time.Now(), ""
		}
		t.mu.Unlock()
		stop()
	})
}

// Patience is how long an answer is waited for. After that the asker is taken to have been forgotten.
const Patience = 30 * time.Minute

// Await puts off a doze until done is called, for at most Patience. It is not itself work.
func (t *Tracker) Await(why string) (done func()) {
	began := time.Now()
	return t.watch(func(now time.Time) string {
		if now.Sub(began) < Patience {
			return why
		}
		return ""
	})
}

func (t *Tracker) watch(p probe) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.probes == nil {
		t.probes = map[*probe]struct{}{}
	}
	t.probes[&p] = struct{}{}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.probes, &p)
	}
}

// Status is a Tracker's knowledge at one moment.
type Status struct {
	// Since is the time of the last work, and Last names it.
	Since time.Time
	Last  string
	// Busy names what is still going on, sorted.
	Busy []string
}

// Status looks, and is no work.
func (t *Tracker) Status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.status(time.Now())
}

func (t *Tracker) status(now time.Time) Status {
	s := Status{Since: t.last, Last: t.lastWhy}
	for p := range t.probes {
		if why := (*p)(now); why != "" {
			s.Busy = append(s.Busy, why)
		}
	}
	slices.Sort(s.Busy)
	s.Busy = slices.Compact(s.Busy)
	return s
}

// Rest claims the moment for a doze, and fails if there has been work after since. So work
// that races a doze either prevents it or stirs.
func (t *Tracker) Rest(since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.status(time.Now())
	t.resting = len(s.Busy) == 0 && !s.Since.After(since)
	return t.resting
}

// EndRest is for a sandbox that work must no longer stir.
func (t *Tracker) EndRest() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resting = false
}
