package idle

import "time"

const (
	// busyShare is the share of one CPU, as a divisor, from which its use is work.
	busyShare = 20
	// CPU time is counted in ticks of 10 ms, so less than these says nothing.
	leastSpan = 200 * time.Millisecond
	leastUse  = 20 * time.Millisecond
	// maxChore is the most CPU time that a program's own housekeeping is allowed at once.
	maxChore = 2 * time.Second
)

// CPUMeter judges readings of the CPU time that a sandbox's programs have used.
type CPUMeter struct {
	at     time.Time
	used   time.Duration
	excess time.Duration
	busy   bool
}

// Read takes a reading. A sandbox that is busy must not doze now. Only one that has worked
// starts its idle time anew, or an idle program's garbage collector could keep it up for ever.
func (c *CPUMeter) Read(at time.Time, used, idleLimit time.Duration) (busy, worked bool) {
	span, use := at.Sub(c.at), used-c.used
	if c.at.IsZero() || use < 0 {
		span, use = leastSpan, 0
	} else if span < leastSpan {
		return c.busy, false
	}
	chore := maxChore
	if idleLimit > 0 {
		chore = min(chore, idleLimit/busyShare)
	}
	c.at, c.used, c.busy = at, used, use >= max(span/busyShare, leastUse)
	c.excess = min(chore, max(0, c.excess+use-span/busyShare))
	return c.busy, c.busy && c.excess == chore
}
