package usage

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"lull/api"
)

// recentKept is how many times the quantiles are taken from.
const recentKept = 1000

// Timings sums up one kind of action. Its JSON is part of the store's format.
type Timings struct {
	Count    int64 `json:"count"`
	Failures int64 `json:"failures"`
	// These are of the successes. Recent has the oldest first.
	Total  time.Duration   `json:"total"`
	Max    time.Duration   `json:"max"`
	Recent []time.Duration `json:"recent"`
}

// Timed returns the timings of one action.
func Timed(took time.Duration, failed bool) Timings {
	if failed {
		return Timings{Count: 1, Failures: 1}
	}
	took = max(0, took)
	return Timings{Count: 1, Total: took, Max: took, Recent: []time.Duration{took}}
}

// Plus returns t followed by later. It may reuse the memory of t.
func (t Timings) Plus(later Timings) Timings {
	recent := append(t.Recent, later.Recent...)
	return Timings{t.Count + later.Count, t.Failures + later.Failures, t.Total + later.Total, max(t.Max, later.Max), recent[max(0, len(recent)-recentKept):]}
}

// Metrics describes t. Each quantile is one of the times, by nearest rank.
func (t Timings) Metrics(action string) api.ActionMetrics {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	m := api.ActionMetrics{Action: action, Count: t.Count, Failures: t.Failures, MaxMS: ms(t.Max), TotalMS: ms(t.Total)}
	if sorted := slices.Sorted(slices.Values(t.Recent)); len(sorted) > 0 {
		percentile := func(p int) float64 { return ms(sorted[(len(sorted)*p+99)/100-1]) }
		m.MedianMS, m.P95MS = percentile(50), percentile(95)
	}
	return m
}

// PrometheusType is the media type of what WritePrometheus writes.
const PrometheusType = "text/plain; version=0.0.4; charset=utf-8"

// WritePrometheus writes m in Prometheus's text format. Actions and states are Lull's own
// words, and need no escapes.
func WritePrometheus(w io.Writer, m api.Metrics) error {
	var text strings.Builder
	var family string
	begin := func(name, kind, help string) {
		family = "lull_" + name
		fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", family, help, kind)
	}
	begin("action_duration_seconds", "summary", "How long the actions that succeeded took. Quantiles are of the latest 1000.")
	for _, a := range m.Actions {
		if a.Count > a.Failures {
			fmt.Fprintf(&text, "%s{action=%q,quantile=\"0.5\"} %.6f\n%[1]s{action=%[2]q,quantile=\"0.95\"} %.6[4]f\n", family, a.Action, a.MedianMS/1000, a.P95MS/1000)
		}
		fmt.Fprintf(&text, "%s_sum{action=%q} %.6f\n%[1]s_count{action=%[2]q} %[4]d\n", family, a.Action, a.TotalMS/1000, a.Count-a.Failures)
	}
	begin("action_duration_max_seconds", "gauge", "The longest that an action took to succeed.")
	for _, a := range m.Actions {
		fmt.Fprintf(&text, "%s{action=%q} %.6f\n", family, a.Action, a.MaxMS/1000)
	}
	begin("action_failures_total", "counter", "Actions that failed.")
	for _, a := range m.Actions {
		fmt.Fprintf(&text, "%s{action=%q} %d\n", family, a.Action, a.Failures)
	}
	begin("sandboxes", "gauge", "Sandboxes in each state.")
	for _, state := range slices.Sorted(maps.Keys(m.Sandboxes)) {
		fmt.Fprintf(&text, "%s{state=%q} %d\n", family, state, m.Sandboxes[state])
	}
	begin("memory_held_bytes", "gauge", "Host memory held by all sandboxes.")
	fmt.Fprintln(&text, family, m.MemoryBytes)
	_, err := io.WriteString(w, text.String())
	return err
}
