//go:build soak

package e2e

import (
	"context"
	"flag"
	"fmt"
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

	"lull/api"
	"lull/internal/durable"
	"lull/internal/launch"
	. "lull/internal/testkit"
)

var (
	soakOps     = flag.Int("ops", 10000, "operations in the soak")
	soakClients = flag.Int("clients", 4, "clients that work at once")
	soakSlots   = flag.Int("sandboxes", 8, "sandboxes that they share")
)

// patience is how long a call may take, or go on failing, before it counts as stuck.
const patience = 90 * time.Second

// episodes counts the faults of one kind as they begin and end.
type episodes struct{ begun, ended atomic.Int64 }

func (e *episodes) during(fault func()) {
	e.begun.Add(1)
	defer e.ended.Add(1)
	fault()
}

// watch returns a function that reports whether any has been under way since.
func (e *episodes) watch() func() bool {
	ended := e.ended.Load()
	return func() bool { return e.begun.Load() != ended }
}

type soak struct {
	*rig
	slots []*slot
	// faults are those that may fail any call, and cuts those that may take unsynced writes.
	faults, cuts episodes
	// disk is held by a fault that needs the store to itself.
	disk   sync.Mutex
	serial atomic.Int64

	mu     sync.Mutex
	calls  map[string]*tally
	counts map[string]int
}

type tally struct{ done, refused, failed int }

func (k *soak) count(what string, n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.counts[what] += n
}

// call makes one call, which may fail only if a fault overlaps it or its verb does not fit.
func (k *soak) call(s *slot, name string, do func(context.Context) error) bool {
	faulted, killed := k.faults.watch(), s.kills.watch()
	ctx, cancel := context.WithTimeout(k.ctx, patience)
	defer cancel()
	err := do(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.calls[name] == nil {
		k.calls[name] = new(tally)
	}
	switch n := k.calls[name]; {
	case err == nil:
		n.done++
	case ctx.Err() != nil:
		history := strings.Split(k.try("history", s.name).stdout, "\n")
		k.Errorf("%s of %s is stuck, after:\n%s", name, s.name, strings.Join(history[max(0, len(history)-16):], "\n"))
	case api.IsCode(err, api.CodeWrongState) && slices.Contains(dozeVerbs, api.Verb(name)):
		n.refused++
	case faulted() || killed():
		n.failed++
	default:
		k.Errorf("%s of %s failed with no fault: %v", name, s.name, err)
	}
	return err == nil
}

// insist repeats a call until it is acknowledged.
func (k *soak) insist(s *slot, name string, do func(context.Context) error) {
	for began := time.Now(); !k.call(s, name, do) && !k.Failed(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > patience {
			k.Errorf("%s of %s keeps failing", name, s.name)
		}
	}
}

func (k *soak) killHost(*slot, *rand.Rand) {
	k.faults.during(func() {
		if status, err := k.api.Status(k.ctx); err == nil && syscall.Kill(status.PID, syscall.SIGKILL) == nil {
			launch.AwaitExit(status.PID)
			k.count("host kills", 1)
		}
		k.api.Close()
	})
}

func (k *soak) killEngine(s *slot, random *rand.Rand) {
	found, err := k.api.Get(k.ctx, s.name)
	// An open file would keep the store from being unmounted.
	k.disk.Lock()
	defer k.disk.Unlock()
	keeper := k.keeperOf(found.ID)
	if err != nil || keeper == 0 {
		return
	}
	s.kills.during(func() {
		victim := keeper
		if random.IntN(2) == 0 {
			victim = k.sentryOf(keeper)
		}
		if syscall.Kill(victim, syscall.SIGKILL) == nil {
			launch.AwaitExit(keeper)
			k.count("engine kills", 1)
		}
	})
}

// sentryOf returns the keeper itself if it has no child.
func (k *soak) sentryOf(keeper int) (pid int) {
	for _, path := range Must(filepath.Glob(fmt.Sprint("/proc/", keeper, "/task/*/children"))) {
		children, _ := os.ReadFile(path)
		if _, err := fmt.Sscan(string(children), &pid); err == nil {
			return pid
		}
	}
	return keeper
}

func (k *soak) fillDisk(_ *slot, random *rand.Rand) {
	k.disk.Lock()
	defer k.disk.Unlock()
	k.faults.during(func() {
		filler, err := os.Create(filepath.Join(k.home, "filler"))
		if err != nil {
			k.Error(err)
			return
		}
		// Half the time a little room is left, so that a save fails part way.
		var size int64
		spare := int64(random.IntN(2) * random.IntN(4<<20))
		for until := time.Now().Add(time.Duration(200+random.IntN(600)) * time.Millisecond); time.Now().Before(until); time.Sleep(20 * time.Millisecond) {
			var fs syscall.Statfs_t
			_ = syscall.Statfs(k.home, &fs)
			if free := int64(fs.Bavail)*fs.Bsize - spare; free > 0 {
				_ = syscall.Fallocate(int(filler.Fd()), 0, size, free)
				size += free
			}
		}
		_, _ = filler.Close(), os.Remove(filler.Name())
		// Freed blocks can be used once the journal has them.
		_ = durable.SyncAll(k.home)
		k.count("full disks", 1)
	})
}

func (k *soak) cut(*slot, *rand.Rand) {
	k.disk.Lock()
	defer k.disk.Unlock()
	k.faults.during(func() {
		k.cuts.during(func() {
			k.power.Lock()
			defer k.power.Unlock()
			host := 0
			for _, p := range k.processes() {
				if cmdline, _ := os.ReadFile(fmt.Sprint("/proc/", p.pid, "/cmdline")); strings.Contains(string(cmdline), launch.ServeCommand+"\x00"+k.home) {
					if host == 0 || p.pid < host {
						host = p.pid
					}
				}
			}
			if host != 0 {
				k.cutPower(host)
				k.restorePower()
				k.count("power cuts", 1)
			}
		})
	})
}

// TestSoak has clients work on a few sandboxes at once, through faults, against a model of what
// has been acknowledged.
func TestSoak(t *testing.T) {
	k := &soak{rig: newRig(t, 1<<10), calls: map[string]*tally{}, counts: map[string]int{}}
	for n := range *soakSlots {
		k.slots = append(k.slots, &slot{name: fmt.Sprint("s", n)})
		k.recreate(k.slots[n], rand.New(rand.NewPCG(*seed, uint64(1000+n))))
	}
	var choices []func(*slot, *rand.Rand)
	for _, c := range []struct {
		weight int
		op     func(*slot, *rand.Rand)
	}{
		{270, k.write}, {400, k.doze}, {100, k.look}, {80, k.check}, {40, k.endPrograms}, {20, k.takePoint}, {15, k.revert},
		{15, k.fork}, {10, k.reset}, {15, k.recreate}, {15, k.killHost}, {12, k.killEngine}, {5, k.fillDisk}, {3, k.cut},
	} {
		choices = append(choices, slices.Repeat([]func(*slot, *rand.Rand){c.op}, c.weight)...)
	}
	var begun atomic.Int64
	var clients sync.WaitGroup
	began := time.Now()
	for id := range *soakClients {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(*seed, uint64(id)))
			for n := begun.Add(1); n <= int64(*soakOps) && !t.Failed(); n = begun.Add(1) {
				choices[random.IntN(len(choices))](k.slots[random.IntN(len(k.slots))], random)
				if k.count("operations", 1); n%1000 == 0 {
					t.Logf("%d operations in %v", n, time.Since(began).Round(time.Second))
				}
			}
		})
	}
	clients.Wait()
	defer k.report(began)
	if t.Failed() {
		t.FailNow()
	}
	for _, s := range k.slots {
		k.check(s, nil)
		k.atRest(s.name)
	}
	k.checkLeaks()
}

// checkLeaks first gives a last host some work with no faults, since a kill hides what a host leaks.
func (k *soak) checkLeaks() {
	k.removeAll()
	k.lull("host", "stop")
	k.api.Close()
	host, random := k.hostPID(), rand.New(rand.NewPCG(*seed, 2000))
	descriptors := func() int {
		k.api.Close()
		time.Sleep(300 * time.Millisecond)
		return k.footprint(host, nil).descriptors
	}
	round := func() {
		for _, s := range k.slots {
			k.recreate(s, random)
			for _, op := range []func(*slot, *rand.Rand){k.write, k.doze, k.takePoint, k.doze, k.revert, k.check} {
				op(s, random)
			}
		}
		k.removeAll()
		k.awaitNoLeftovers(host)
	}
	round()
	before := descriptors()
	round()
	Equal(k, descriptors(), before)
	k.lull("host", "stop")
	var bytes int
	Must(fmt.Sscan(k.onHost("du -sxB1 --exclude 'host.log*' store"), &bytes))
	if k.count("bytes left in the store, but for its log", bytes); bytes > 16<<20 {
		k.Error("the store has grown to", bytes)
	}
}

func (k *soak) report(began time.Time) {
	table := "| call | acknowledged | refused by the table | failed in a fault |\n|---|--:|--:|--:|\n"
	for _, name := range slices.Sorted(maps.Keys(k.calls)) {
		n := k.calls[name]
		table += fmt.Sprintf("| %s | %d | %d | %d |\n", name, n.done, n.refused, n.failed)
	}
	table += "\n| | count |\n|---|--:|\n"
	for _, what := range slices.Sorted(maps.Keys(k.counts)) {
		table += fmt.Sprintf("| %s | %d |\n", what, k.counts[what])
	}
	verdict := "nothing was lost, stuck or leaked"
	if k.Failed() {
		verdict = "FAILED"
	}
	fmt.Printf("\n%s\nseed %d, %v: %s\n", table, *seed, time.Since(began).Round(time.Second), verdict)
}
