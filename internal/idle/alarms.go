package idle

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Alarms go off by the wall clock. Go's own timers stand still while the machine is
// suspended, and so would be late by every night that a laptop was shut.
type Alarms[K comparable] struct {
	timer *os.File

	mu    sync.Mutex
	due   map[K]time.Time
	armed time.Time
}

// NewAlarms returns alarms that call ring, one at a time, until Close.
func NewAlarms[K comparable](ring func(K)) (*Alarms[K], error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	a := &Alarms[K]{timer: os.NewFile(uintptr(fd), "timer"), due: map[K]time.Time{}}
	go func() {
		for count := make([]byte, 8); ; {
			if _, err := a.timer.Read(count); err != nil {
				return
			}
			for _, key := range a.takeDue() {
				ring(key)
			}
		}
	}()
	return a, nil
}

// Set replaces a key's alarm. The zero time is none.
func (a *Alarms[K]) Set(key K, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if delete(a.due, key); !at.IsZero() {
		a.due[key] = at.Round(0)
		a.armBy(at.Round(0))
	}
}

// Close ends all the alarms.
func (a *Alarms[K]) Close() { _ = a.timer.Close() }

func (a *Alarms[K]) takeDue() (keys []K) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.armed = time.Time{}
	now := time.Now()
	for key, at := range a.due {
		if at.After(now) {
			a.armBy(at)
		} else {
			keys = append(keys, key)
			delete(a.due, key)
		}
	}
	return keys
}

func (a *Alarms[K]) armBy(at time.Time) {
	raw, err := a.timer.SyscallConn()
	if err != nil || !a.armed.IsZero() && !at.Before(a.armed) {
		return
	}
	a.armed = at
	// A time of zero would disarm it.
	spec := unix.ItimerSpec{Value: unix.Timespec{Sec: max(1, at.Unix()), Nsec: int64(at.Nanosecond())}}
	_ = raw.Control(func(fd uintptr) { _ = unix.TimerfdSettime(int(fd), unix.TFD_TIMER_ABSTIME, &spec, nil) })
}
