package keepalive

import (
	"testing"
	"testing/synctest"
	"time"

	. "lull/internal/testkit"
)

func TestIdleComesOneTimeoutAfterTheLastRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, timeout := time.Now(), time.Duration(0)
		tracker := New(func() time.Duration { return timeout })
		tracker.Hold()()
		time.Sleep(time.Hour)
		timeout = time.Minute
		tracker.Hold()()
		time.Sleep(59 * time.Second)
		first, second := tracker.Hold(), tracker.Hold()
		first()
		first()
		time.Sleep(time.Hour)
		second()
		<-tracker.Idle()
		Equal(t, time.Since(began), 2*time.Hour+119*time.Second)
	})
}
