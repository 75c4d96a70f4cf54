// Package usage is the arithmetic of resource-hours and of timings. It does no I/O.
package usage

import (
	"cmp"
	"slices"
	"time"

	"lull/api"
)

const day = 24 * time.Hour

// Kept is how far back usage goes.
const Kept = 400 * day

// Day names the UTC day of t. Names sort as days do.
func Day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// Held is what a sandbox holds.
type Held struct {
	CPUs      int
	MemoryMiB int
	DiskBytes int64
}

// Between returns the usage on each day of holding h from one time to another, with no sandbox named.
func (h Held) Between(from, to time.Time) (days []api.Usage) {
	if oldest := to.Add(-Kept).Truncate(day); from.Before(oldest) {
		from = oldest
	}
	for h != (Held{}) && from.Before(to) {
		end := from.Truncate(day).Add(day)
		hours := min(end.Sub(from), to.Sub(from)).Hours()
		days = append(days, api.Usage{
			Day: Day(from), CPUHours: hours * float64(h.CPUs),
			MemoryGiBHours: hours * float64(h.MemoryMiB) / (1 << 10), DiskGiBHours: hours * float64(h.DiskBytes) / (1 << 30),
		})
		from = end
	}
	return days
}

// Add adds the hours of more to total.
func Add(total *api.Usage, more api.Usage) {
	total.CPUHours += more.CPUHours
	total.MemoryGiBHours += more.MemoryGiBHours
	total.DiskGiBHours += more.DiskGiBHours
}

// Merge returns one row for each day and sandbox, in the order of day and name. A sandbox's
// name is the one in its last row.
func Merge(rows []api.Usage) []api.Usage {
	merged, places, names := []api.Usage{}, map[[2]string]int{}, map[string]string{}
	for _, row := range rows {
		names[row.ID] = row.Name
		if i, seen := places[[2]string{row.Day, row.ID}]; seen {
			Add(&merged[i], row)
		} else {
			places[[2]string{row.Day, row.ID}], merged = len(merged), append(merged, row)
		}
	}
	for i := range merged {
		merged[i].Name = names[merged[i].ID]
	}
	slices.SortStableFunc(merged, func(a, b api.Usage) int { return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.Name, b.Name)) })
	return merged
}
