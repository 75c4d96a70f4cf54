package guest

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// youngest returns the age of the newest program other than PID 1, if there is any.
func youngest() *time.Duration {
	// Both files count from the boot, one in seconds and one in hundredths.
	const tick = 10 * time.Millisecond
	const state, startTime = 0, 19 // among the fields after the name
	newest := int64(-1)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid <= 1 {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		_, rest, _ := strings.CutLast(string(stat), ")")
		if fields := strings.Fields(rest); len(fields) > startTime && fields[state] != "Z" {
			started, _ := strconv.ParseInt(fields[startTime], 10, 64)
			newest = max(newest, started)
		}
	}
	uptime, _ := os.ReadFile("/proc/uptime")
	seconds, _, _ := strings.Cut(string(uptime), " ")
	up, err := time.ParseDuration(seconds + "s")
	if err != nil || newest < 0 {
		return nil
	}
	return new(up - time.Duration(newest)*tick)
}
