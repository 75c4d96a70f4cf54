package usage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

func TestDaysAreUTCWhateverTheZone(t *testing.T) {
	from := time.Date(2028, 2, 29, 7, 0, 0, 0, time.FixedZone("", 9*3600))
	days := Held{CPUs: 2, MemoryMiB: 512, DiskBytes: 3 << 30}.Between(from, from.Add(27*time.Hour))
	Equal(t, fmt.Sprint(days), "[{2028-02-28   4 1 6} {2028-02-29   48 12 72} {2028-03-01   2 0.5 3}]")
	Equal(t, len(Held{CPUs: 1}.Between(from, from.Add(-time.Hour))), 0)
	Equal(t, len(Held{CPUs: 1}.Between(time.Time{}, from)), int(Kept/day)+1)
}

func TestCuttingAnIntervalChangesNoDay(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 1))
	for range 300 {
		h := Held{1 + random.IntN(64), random.IntN(1 << 16), random.Int64N(1 << 40)}
		from := time.Unix(1_800_000_000+random.Int64N(1e7), 0)
		to := from
		var parts []api.Usage
		for range 1 + random.IntN(20) {
			next := to.Add(time.Duration(random.Int64N(int64(2 * day))))
			if random.IntN(4) == 0 {
				next = next.Truncate(day).Add(day)
			}
			parts, to = append(parts, h.Between(to, next)...), next
		}
		whole, merged := h.Between(from, to), Merge(parts)
		Equal(t, len(merged), len(whole))
		var total api.Usage
		for i, u := range merged {
			if Add(&total, u); u.Day != whole[i].Day || math.Abs(u.DiskGiBHours-whole[i].DiskGiBHours) > 1e-6 {
				t.Fatal(u, whole[i])
			}
		}
		if math.Abs(total.CPUHours-float64(h.CPUs)*to.Sub(from).Hours()) > 1e-6 {
			t.Fatal(h, from, to, total)
		}
	}
}

func TestQuantilesAreOfTheLatestSuccesses(t *testing.T) {
	all := Timed(time.Hour, false).Plus(Timed(2*time.Hour, true))
	for _, n := range rand.New(rand.NewPCG(6, 2)).Perm(recentKept) {
		all = all.Plus(Timed(time.Duration(n+1)*time.Millisecond, false))
	}
	Equal(t, all.Metrics("wake"), api.ActionMetrics{Action: "wake", Count: 1002, Failures: 1, MedianMS: 500, P95MS: 950, MaxMS: 3_600_000, TotalMS: 4_100_500})

	var text strings.Builder
	OK(t, WritePrometheus(&text, api.Metrics{Actions: []api.ActionMetrics{all.Metrics("wake"), Timed(0, true).Metrics("stop")}}))
	Contains(t, text.String(), "\nlull_action_duration_seconds{action=\"wake\",quantile=\"0.95\"} 0.950000\n", "_count{action=\"wake\"} 1001\n", "_failures_total{action=\"stop\"} 1\n")
	Equal(t, strings.Contains(text.String(), `"stop",quantile`), false)
}
