package keeper

import (
	"os"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
)

// meter measures the host memory that a sandbox holds, with no help from a cgroup
// or from the sentry. File cache is left out, since the host can take it back.
type meter struct {
	keeper, sentry *os.File // each process's statm
	guest          *os.File // the guest's memory
}

func (m meter) bytes() int64 {
	total := control.PrivateBytes(m.keeper) + control.PrivateBytes(m.sentry)
	var st unix.Stat_t
	if unix.Fstat(int(m.guest.Fd()), &st) == nil {
		total += st.Blocks * 512
	}
	return total
}
