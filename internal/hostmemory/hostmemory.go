// Package hostmemory tells how much memory this machine can still give to sandboxes.
package hostmemory

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"lull/internal/cgroup"
	"lull/internal/units"
)

// Reading is in bytes. Each figure is the least that the machine or any cgroup allows.
type Reading struct {
	Total int64
	// Available counts file cache, and no swap.
	Available int64
}

var bounds = sync.OnceValue(cgroup.MemoryBounds)

// Read takes some tens of microseconds.
func Read() (Reading, error) {
	meminfo, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return Reading{}, err
	}
	return read(string(meminfo), bounds())
}

func read(meminfo string, groups []cgroup.Group) (r Reading, err error) {
	for name, figure := range map[string]*int64{"MemTotal:": &r.Total, "MemAvailable:": &r.Available} {
		_, rest, _ := strings.Cut(meminfo, name)
		if _, err := fmt.Sscan(rest, figure); err != nil {
			return r, errors.New("/proc/meminfo has no " + name)
		}
		*figure <<= 10
	}
	for _, group := range groups {
		if limit, limited := group.MemoryLimit(); limited {
			r.Total = min(r.Total, limit)
			// Only a group that may be the tightest is worth asking for its statistics.
			if room := limit - group.MemoryCharged(); room < r.Available {
				r.Available = min(r.Available, max(0, room+group.MemoryReclaimable()))
			}
		}
	}
	r.Available = min(r.Available, r.Total)
	return r, nil
}

// Reserve is the memory that sandboxes are to leave available.
type Reserve struct {
	// Off means that memory is not watched at all.
	Off     bool
	percent float64
	bytes   int64
}

// maxPercent leaves something for sandboxes.
const maxPercent = 90

// ParseReserve reads a size, a percentage, 0 or "off".
func ParseReserve(text string) (Reserve, error) {
	if number, ok := strings.CutSuffix(text, "%"); ok {
		percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err == nil && percent >= 0 && percent <= maxPercent {
			return Reserve{percent: percent}, nil
		}
	} else if strings.EqualFold(text, "off") || text == "0" {
		return Reserve{Off: text != "0"}, nil
	} else if mib, err := units.ParseMiB(text); err == nil {
		return Reserve{bytes: int64(mib) << 20}, nil
	}
	return Reserve{}, fmt.Errorf("%.40q is not a size such as 2G, a percentage up to %d%%, or off", text, maxPercent)
}

// Of returns the reserve in bytes.
func (r Reserve) Of(total int64) int64 { return r.bytes + int64(r.percent/100*float64(total)) }
