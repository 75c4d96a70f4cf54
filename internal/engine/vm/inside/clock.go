package inside

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/engine/vm/wire"
)

// catchUp gives a kernel that has stood still, and may have copies, the time and randomness of its own.
func catchUp(order wire.Order) error {
	if err := setClock(order.Time); err != nil {
		return err
	}
	random, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("reseed", err)
	}
	defer func() { _ = unix.Close(random) }()
	if _, err = unix.Write(random, order.Seed); err == nil {
		err = unix.IoctlSetInt(random, unix.RNDRESEEDCRNG, 0)
	}
	return os.NewSyscallError("reseed", err)
}

func setClock(nanoseconds int64) error {
	return os.NewSyscallError("set the clock", unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(nanoseconds))))
}

// correctClock is slow to put the clock back, since an order that was held up makes it seem fast.
func (m *machine) correctClock(hosts int64) error {
	const tolerance, proof = 500 * time.Millisecond, 4
	fast := time.Since(time.Unix(0, hosts))
	if m.ahead++; fast <= tolerance {
		m.ahead = 0
	}
	if fast < -tolerance || m.ahead >= proof {
		return setClock(hosts)
	}
	return nil
}
