package keeper

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// meter measures the host memory that a sandbox holds, with no help from a cgroup
// or from the sentry. File cache is left out, since the host can take it back.
type meter struct {
	keeper, sentry *os.File // each process's statm
	guest          *os.File // the guest's memory
}

func (m meter) bytes() (total int64) {
	for _, statm := range []*os.File{m.keeper, m.sentry} {
		var size, resident, shared int64
		text, _ := io.ReadAll(io.NewSectionReader(statm, 0, 256))
		if _, err := fmt.Sscan(string(text), &size, &resident, &shared); err == nil {
			total += (resident - shared) * int64(os.Getpagesize())
		}
	}
	var st unix.Stat_t
	if unix.Fstat(int(m.guest.Fd()), &st) == nil {
		total += st.Blocks * 512
	}
	return total
}
