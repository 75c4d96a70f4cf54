package keeper

import (
	"math"
	"time"
)

// counterKHz measures the time stamp counter, which a guest shares with its host. A guest that
// measures it on a busy host gets it wrong, and its clock would then drift for life.
func counterKHz() int64 {
	began := time.Now()
	// The quickest of several readings was not interrupted.
	read := func() (count int64, at time.Duration) {
		quickest := int64(math.MaxInt64)
		for range 100 {
			before, now, after := cycles(), time.Since(began), cycles()
			if after-before < quickest {
				quickest, count, at = after-before, before, now
			}
		}
		return count, at
	}
	first, from := read()
	time.Sleep(20 * time.Millisecond)
	last, to := read()
	return int64(math.Round(float64(last-first) / (to - from).Seconds() / 1000))
}
