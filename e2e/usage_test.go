package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"lull/api"
	"lull/internal/store"
	. "lull/internal/testkit"
	"lull/internal/usage"
)

// used adds up a sandbox's days, since a test may run through midnight.
func (w *world) used(name string) (total api.Usage) {
	w.Helper()
	for _, day := range decode[[]api.Usage](w, "usage", name) {
		usage.Add(&total, day)
	}
	return total
}

func near(t *testing.T, got, want, within float64) {
	t.Helper()
	if math.Abs(got-want) > within {
		t.Fatalf("got %g, want %g give or take %g", got, want, within)
	}
}

func TestUsageFollowsTheHistory(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--cpus", "3", "--memory", "512M")
	w.sh("a", "head -c 8M /dev/urandom > /file")
	// These are not what it holds until its next start.
	w.lull("set", "a", "--cpus", "1", "--memory", "2G")
	if first, second := w.used("a"), w.used("a"); second.CPUHours <= first.CPUHours {
		t.Fatal("the open interval is not counted:", first, second)
	}
	w.kill(w.host().PID)
	for _, verb := range words("pause sleep hibernate wake") {
		w.lull(verb, "a")
	}
	w.lull("host", "stop")
	if first, second := w.used("a"), w.used("a"); second.CPUHours != first.CPUHours || second.MemoryGiBHours != first.MemoryGiBHours || second.DiskGiBHours <= first.DiskGiBHours {
		t.Fatal("a hibernated sandbox uses its disk alone:", first, second)
	}
	Equal(t, w.host().Running, false)
	w.lull("rm", "--force", "a")

	spent := map[api.State]float64{}
	history := decode[[]api.Transition](w, "history", "a")
	for i, next := range history[1:] {
		spent[next.From] += next.Time.Sub(history[i].Time).Hours()
	}
	ran := spent[api.Starting] + spent[api.Running] + spent[api.Pausing] + spent[api.GoingToSleep] + spent[api.Hibernating] + spent[api.Waking]
	total := w.used("a")
	near(t, total.CPUHours, 3*ran, 1e-9)
	near(t, total.MemoryGiBHours, (ran+spent[api.Paused]+spent[api.Asleep])/2, 1e-9)
	w.lull("prune")
	w.refused(1, words("inspect a"), "no sandbox")
	Equal(t, w.used("a"), total)
	Contains(t, w.lull("usage", "--since", "1d"), usage.Day(history[0].Time)+"  a ")
	Contains(t, w.lull("usage", "--since", "2999-01-01"), "No usage")
	w.refused(1, words("usage b"), "no sandbox")
	w.refused(2, words("usage --since yesterday"), "--since 7d")
}

func TestUsageLeavesOutAPowerCut(t *testing.T) {
	w := newWorld(t)
	asked := time.Now()
	w.lull("create", "a", "--start", "--cpus", "2", "--memory", "1G")
	start := time.Since(asked).Hours()
	keeper := w.only("lull-keeper")
	w.kill(w.host().PID)
	w.kill(keeper)

	// It began three days ago, and the machine was last known to be on 30 hours later.
	began := time.Now().UTC().Truncate(24 * time.Hour).Add(-71 * time.Hour)
	db := Must(store.Open(w.home + "/lull.db"))
	r := Must(db.Sandboxes())[0]
	r.ChangedAt = began
	OK(t, db.Update(r))
	OK(t, db.Beat(began.Add(30*time.Hour)))
	OK(t, db.Close())
	for _, then := range []string{"status", "start", "stop"} {
		w.lull("host", then)
		var days []string
		used := decode[[]api.Usage](w, "usage")
		for _, day := range used[:2] {
			days = append(days, fmt.Sprintf("%.3f %.3f", day.CPUHours, day.MemoryGiBHours))
		}
		Equal(t, strings.Join(days, ", "), "46.000 23.000, 14.000 7.000")
		// Today has only the start.
		near(t, used[2].CPUHours, 0, 2*start)
		near(t, used[2].MemoryGiBHours, 0, start)
	}
}

func TestMetricsOutliveTheHost(t *testing.T) {
	w := newWorld(t)
	id := decode[api.Sandbox](w, "create", "a", "--start").ID
	w.do("a", api.Pause, api.Resume, api.Sleep, api.Wake, api.Hibernate)
	w.lull("host", "stop")
	w.lull("exec", "a", "true")
	w.lull("point", "take", "a")
	w.lull("fork", "a", "b", "--disk-only")
	w.refused(1, words("fork a b"), "already")
	w.lull("rm", "--force", "b")
	w.lull("hibernate", "a")
	w.onHost("echo >> " + inStore("disks/"+id+"/"+subject.state))
	w.refused(1, words("wake a"), "damaged")
	w.lull("stop", "a")
	counts := func() string {
		var all []string
		for _, m := range decode[api.Metrics](w, "metrics").Actions {
			if all = append(all, fmt.Sprintf("%s %d-%d", m.Action, m.Count, m.Failures)); m.MaxMS <= 0 || !slices.IsSorted([]float64{m.MedianMS, m.P95MS, m.MaxMS, m.TotalMS}) {
				t.Error(m)
			}
		}
		return strings.Join(all, ", ")
	}
	const want = "create 2-0, exec 1-0, fork 1-0, hibernate 2-0, pause 1-0, point 1-0, remove 1-0, resume 1-0, sleep 1-0, start 2-0, stop 1-0, wake_from_asleep 1-0, wake_from_hibernated 2-1"
	Equal(t, counts(), want)
	w.lull("host", "stop")
	Equal(t, counts(), want)
	Contains(t, w.lull("metrics"), "wake_from_hibernated", "1 deleted, 1 stopped")
	Contains(t, w.lull("metrics", "--prometheus"), `lull_action_duration_seconds_count{action="start"} 2`, `lull_action_failures_total{action="wake_from_hibernated"} 1`,
		`lull_sandboxes{state="stopped"} 1`, `lull_sandboxes{state="running"} 0`, "lull_memory_held_bytes 0")
	Equal(t, w.host().Running, false)
}

func TestHistoryIsBounded(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	for range (store.HistoryKept + store.HistorySlack) / 4 {
		w.do("a", api.Pause, api.Resume)
	}
	history := decode[[]api.Transition](w, "history", "a")
	near(t, float64(len(history)), store.HistoryKept+store.HistorySlack/2, store.HistorySlack/2)
	Equal(t, history[0].To, api.Creating)
	Equal(t, history[len(history)-1].To, api.Running)
}
