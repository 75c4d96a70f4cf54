package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"lull/api"
	"lull/internal/cgroup"
	"lull/internal/lifecycle"
	. "lull/internal/testkit"
)

var dozeVerbs = []api.Verb{api.Pause, api.Resume, api.Sleep, api.Hibernate, api.Wake, api.Start}

// tableModel accepts the answers that one serial run of the table would give. An
// answer is the new state, or empty for a refusal; an append acts as a start.
var tableModel = porcupine.Model{
	Init: func() any { return api.Running },
	Step: func(state, verb, answer any) (bool, any) {
		rule, allowed := lifecycle.Plan(verb.(api.Verb), state.(api.State))
		if !allowed {
			return answer == api.State(""), state
		}
		return answer == rule.To, rule.To
	},
}

func TestOverlappingVerbsFitOneOrder(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	var (
		mu           sync.Mutex
		calls        []porcupine.Operation
		acknowledged []string
		appending    atomic.Int32
		clients      sync.WaitGroup
	)
	const appenders = 12
	appending.Store(appenders)
	origin := time.Now()
	for id := range 16 {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(3, uint64(id)))
			if id < appenders {
				defer appending.Add(-1)
			}
			// An append that a pause has caught needs someone to go on sending verbs.
			for n := 0; id < appenders && n < 12 || id >= appenders && appending.Load() > 0; n++ {
				verb, line, began := dozeVerbs[random.IntN(len(dozeVerbs))], "", time.Since(origin)
				var s api.Sandbox
				var err error
				if id < appenders && random.IntN(2) == 0 {
					var run api.RunResult
					verb, line, s.State = api.Start, fmt.Sprint(id, "-", n), api.Running
					if run, err = w.api.Run(w.ctx, "a", "sh", "-c", "echo "+line+" >> /log"); err == nil && run.ExitCode != 0 {
						err = fmt.Errorf("%+v", run)
					}
				} else {
					s, err = w.api.Do(w.ctx, "a", verb)
				}
				if err != nil && (line != "" || !api.IsCode(err, api.CodeWrongState)) {
					t.Error(verb, err)
					return
				}
				mu.Lock()
				calls = append(calls, porcupine.Operation{ClientId: id, Input: verb, Output: s.State, Call: int64(began), Return: int64(time.Since(origin))})
				if line != "" {
					acknowledged = append(acknowledged, line)
				}
				mu.Unlock()
				time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
			}
		})
	}
	clients.Wait()
	t.Log(len(calls), "calls,", len(acknowledged), "appends")
	Equal(t, porcupine.CheckOperationsTimeout(tableModel, calls, time.Minute), porcupine.Ok)
	w.do("a", api.Restart)
	Equal(t, fmt.Sprint(slices.Sorted(slices.Values(words(w.sh("a", "cat /log"))))), fmt.Sprint(slices.Sorted(slices.Values(acknowledged))))
	w.checkHistory("a")
}

// stall starts verb against a kernel that answers nothing, and returns its result to come.
func (w *world) stall(verb api.Verb, via api.State) <-chan error {
	OK(w, syscall.Kill(w.only(subject.kernel), syscall.SIGSTOP))
	return w.begin(verb, via)
}

func (w *world) begin(verb api.Verb, via api.State) <-chan error {
	events := Must(w.api.Events(w.ctx, "a"))
	defer func() { _ = events.Close() }()
	done := make(chan error, 1)
	go func() {
		var err error
		if verb == api.Remove {
			_, err = w.api.Remove(w.ctx, "a", true)
		} else {
			_, err = w.api.Do(w.ctx, "a", verb)
		}
		done <- err
	}()
	for Must(events.Next()).To != via {
	}
	return done
}

func TestEqualRequestsJoin(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	first := w.stall(api.Restart, api.Rebooting)
	second := w.command("restart", "a")
	OK(t, second.Start())
	// Nothing shows that a request has joined, so it is given time to arrive.
	time.Sleep(time.Second)
	OK(t, syscall.Kill(w.only(subject.kernel), syscall.SIGCONT))
	OK(t, <-first)
	OK(t, second.Wait())
	Equal(t, len(Must(w.api.Boots(w.ctx, "a"))), 2)
}

func TestForcedRemoveAlwaysEnds(t *testing.T) {
	w := newWorld(t)
	for _, rule := range lifecycle.Table {
		if !slices.Contains(rule.From, api.Running) && rule.Action != lifecycle.Thaw || rule.Verb == api.Remove {
			continue
		}
		w.lull("create", "a", "--start")
		if rule.Action == lifecycle.Thaw {
			w.lull(map[api.State]string{api.Paused: "pause", api.Asleep: "sleep"}[rule.From[0]], "a")
		}
		stuck := w.stall(rule.Verb, rule.Via)
		w.lull("ls")
		w.lull("rm", "--force", "a")
		Equal(t, api.AsError(<-stuck).Code, api.CodeCanceled)
		w.is("a", api.Deleted, "user_remove")
		w.checkHistory("a")
		Equal(t, len(w.processes()), 1)
	}
}

func TestKilledHostLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, rule := range lifecycle.Table {
		for _, delay := range []time.Duration{0, 15 * time.Millisecond, 40 * time.Millisecond} {
			from := rule.From[0]
			w.lull("create", "a")
			w.sh("a", "echo kept > /file")
			intact, host := w.startMarker("a"), w.host().PID
			w.lull(map[api.State]string{api.Running: "start", api.Paused: "pause", api.Asleep: "sleep", api.Hibernated: "hibernate", api.Stopped: "stop"}[from], "a")
			done := w.begin(rule.Verb, rule.Via)
			time.Sleep(delay)
			w.kill(host)
			t.Log(rule.Verb, "from", from, "gave:", <-done)

			if seen := w.inspect("a").State; lifecycle.InFlight(seen) && seen != api.Deleting || w.host().Running {
				t.Fatalf("%s from %s: a look shows %s, or started a host", rule.Verb, from, seen)
			}
			switch rule.Action {
			case lifecycle.DestroyFiles:
				w.lull("wait", "a", "--state", "deleted")
			case lifecycle.ReplaceDisk:
				w.lull("restart", "a")
			case lifecycle.Boot, lifecycle.Shutdown, lifecycle.Reboot:
				Equal(t, w.sh("a", "cat /file"), "kept")
			default:
				intact()
			}
			w.lull("rm", "--force", "a")
			w.checkHistory("a")
			w.eventually("only the host is left", func() bool { return len(w.processes()) == 1 })
		}
	}
}

func TestLookingTellsTheTruthAfterAPowerCut(t *testing.T) {
	w := newWorld(t)
	for _, name := range words("start pause sleep hibernate") {
		w.lull("create", name, "--start")
		w.sh(name, "echo kept > /file"+subject.flush)
		w.lull(name, name)
	}
	w.kill(w.host().PID)
	w.is("pause", api.Paused, "user_pause")
	for _, p := range w.processes() {
		if p.name == "lull-keeper" {
			w.kill(p.pid)
		}
	}
	for range 2 {
		w.is("start", api.Stopped, api.ReasonHostCrashed)
		w.is("pause", api.Stopped, api.ReasonHostCrashed)
		w.is("sleep", api.Hibernated, api.ReasonHostCrashed)
		w.is("hibernate", api.Hibernated, "user_hibernate")
		w.lull("host", "start")
	}
	for _, name := range words("start pause sleep hibernate") {
		Equal(t, w.sh(name, "cat /file"), "kept")
	}
}

// footprint is all that a host could leak.
type footprint struct {
	processes, mounts, cgroups, descriptors int
	files                                   string
}

func (w *world) footprint(host int, cgroupParents []string) footprint {
	f := footprint{
		processes: len(w.processes()),
		mounts:    strings.Count(string(Must(os.ReadFile(fmt.Sprint("/proc/", host, "/mountinfo")))), "\n"),
	}
	for _, fd := range Must(filepath.Glob(fmt.Sprint("/proc/", host, "/fd/*"))) {
		if _, err := os.Readlink(fd); err == nil {
			f.descriptors++
		}
	}
	for _, parent := range cgroupParents {
		f.cgroups += len(Must(filepath.Glob(parent + "/lull-*")))
	}
	_ = filepath.WalkDir(w.home, func(path string, _ fs.DirEntry, _ error) error {
		f.files += strings.TrimPrefix(path, w.home) + " "
		return nil
	})
	return f
}

func TestNothingPilesUp(t *testing.T) {
	w := newWorld(t)
	host, random := w.host().PID, rand.New(rand.NewPCG(5, 6))
	parents := slices.Collect(maps.Values(cgroup.Parent()().Dirs))
	verbs := append([]api.Verb{api.Stop, api.Restart, api.Reset}, dozeVerbs...)
	round := func(n int) {
		// Callers give up at random moments, and the removal overtakes what is left.
		hurried := func(call func(context.Context)) {
			ctx, cancel := context.WithTimeout(w.ctx, time.Duration(1+random.IntN(70))*time.Millisecond)
			defer cancel()
			call(ctx)
		}
		req := api.CreateRequest{Name: "a", Start: new(false)}
		if n%2 == 0 {
			req.Workspace = filepath.Join(w.dir, "project")
		}
		Must(w.api.Create(w.ctx, req))
		hurried(func(ctx context.Context) { _, _ = w.api.Run(ctx, "a", "sleep", "0.02") })
		for range 2 {
			verb := verbs[random.IntN(len(verbs))]
			hurried(func(ctx context.Context) { _, _ = w.api.Do(ctx, "a", verb) })
		}
		Must(w.api.Remove(w.ctx, "a", true))
	}
	settled := func() footprint {
		Must(w.api.Prune(w.ctx, 0))
		w.api.Close()
		time.Sleep(300 * time.Millisecond)
		return w.footprint(host, parents)
	}
	w.lull("create", "first", "--start")
	w.lull("reset", "first", "--yes")
	w.lull("rm", "--force", "first")
	before := settled()
	for n := range 200 {
		round(n)
	}
	after := settled()
	if after != before {
		t.Fatalf("before: %+v\nafter:  %+v", before, after)
	}
	// The database reuses its pages, and its log goes when the host does.
	w.lull("host", "stop")
	if size := Must(os.Stat(filepath.Join(w.home, "lull.db"))).Size(); size > 1<<20 {
		t.Fatal("the database has grown to", size)
	}
}
