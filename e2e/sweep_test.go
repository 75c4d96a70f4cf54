package e2e

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"lull/api"
	"lull/client"
	"lull/internal/home"
	"lull/internal/launch"
	"lull/internal/lifecycle"
	. "lull/internal/testkit"
	"lull/internal/testkit/tripwire"
)

var (
	trialsEach = flag.Int("trials", 2, "faults to inject in each transition; 0 is every fault at every step")
	onlyTrials = flag.String("only", "", "tries only the faults whose description has this text")
	seed       = flag.Uint64("seed", 1, "for the choices of the sweep and the soak")
)

type fault string

const (
	noFault    fault = "no fault"
	hostKill   fault = "host killed"
	engineKill fault = "engine killed"
	powerCut   fault = "power cut"
	ioError    fault = "EIO"    // of one call
	fullDisk   fault = "ENOSPC" // of every call that needs room, until the answer
)

// step is the nth of its name in a transition. With no name, it is the moment after the answer.
type step struct {
	tripwire.Step
	nth int
}

func (s step) String() string { return fmt.Sprintf("%q #%d", s.Name, s.nth) }

type trial struct {
	fault
	step
}

func (t trial) String() string { return fmt.Sprintf("%s at %s", t.fault, t.step) }

// transition is something that is asked of the sandbox a, and what may come of it.
type transition struct {
	name     string
	from, to api.State
	// ends says that it ends the programs, and replaces that it takes the files too.
	ends, replaces bool
	shared         bool
	prepare        func(*rig)
	ask            func(context.Context, *client.Client) error
	// settle checks what else it makes, and reports whether it is to be asked again.
	settle func(r *rig, acknowledged bool) (again bool)
}

func transitions() (all []transition) {
	for _, rule := range lifecycle.Table {
		for _, from := range rule.From {
			// The other states that are off take the path of stopped.
			if from.Ended() {
				continue
			}
			all = append(all, transition{
				name: fmt.Sprint(rule.Verb, " from ", from), from: from, to: rule.To,
				ends: rule.Action == lifecycle.Reboot || !lifecycle.Live(rule.To), replaces: rule.Action == lifecycle.ReplaceDisk,
				ask: func(ctx context.Context, c *client.Client) (err error) {
					if rule.Verb == api.Remove {
						_, err = c.Remove(ctx, "a", true)
					} else {
						_, err = c.Do(ctx, "a", rule.Verb)
					}
					return err
				},
			})
		}
	}
	point := api.PointRequest{Name: "p", Memory: true}
	for _, from := range []api.State{api.Running, api.Hibernated} {
		all = append(all, transition{
			name: fmt.Sprint("point from ", from), from: from, to: from,
			ask: func(ctx context.Context, c *client.Client) error { return errorOf(c.TakePoint(ctx, "a", point)) },
			settle: func(r *rig, acknowledged bool) bool {
				if len(Must(r.api.Points(r.ctx, "a"))) == 0 {
					Equal(r, acknowledged, false)
					return true
				}
				OK(r, errorOf(r.api.Fork(r.ctx, "a", api.ForkRequest{Name: "b", FromPoint: "p"})))
				r.checkInside("b", true, true)
				return false
			},
		}, transition{
			name: fmt.Sprint("revert from ", from), from: from, to: api.Running, replaces: true,
			prepare: func(r *rig) { OK(r, errorOf(r.api.TakePoint(r.ctx, "a", point))) },
			ask: func(ctx context.Context, c *client.Client) error {
				return errorOf(c.Revert(ctx, "a", "p", api.ReplaceOptions{}))
			},
		}, forking(from, false))
	}
	return append(all, forking(api.Running, true), transition{
		name: "create", from: api.Stopped, to: api.Stopped,
		ask: func(ctx context.Context, c *client.Client) error {
			return errorOf(c.Create(ctx, api.CreateRequest{Name: "b"}))
		},
		settle: func(r *rig, acknowledged bool) bool {
			exists := r.exists("b", acknowledged)
			if exists {
				r.run("b", "true")
			}
			return !exists
		},
	})
}

func forking(from api.State, worktree bool) transition {
	t := transition{name: fmt.Sprint("fork from ", from), from: from, to: from, shared: worktree}
	if worktree {
		t.name = "fork with a checkout"
	}
	t.ask = func(ctx context.Context, c *client.Client) error {
		return errorOf(c.Fork(ctx, "a", api.ForkRequest{Name: "b", Worktree: worktree}))
	}
	t.settle = func(r *rig, acknowledged bool) bool {
		if !r.exists("b", acknowledged) {
			return true
		}
		r.checkInside("b", lifecycle.Live(r.atRest("b").State), true)
		if worktree {
			Equal(r, r.run("b", "cat /workspace/file"), "project")
			OK(r, errorOf(r.api.Diff(r.ctx, "b", false)))
		}
		return false
	}
	return t
}

func errorOf[T any](_ T, err error) error { return err }

// TestFaultAtEachStep finds the steps of each transition by running it, and runs it again with
// one fault at one step.
func TestFaultAtEachStep(t *testing.T) {
	t.Parallel()
	needRoot(t)
	for _, tr := range transitions() {
		t.Run(tr.name, func(t *testing.T) {
			r := newRig(t, 300)
			if tr.shared {
				r.onHost("git init -q --template= project; echo project > project/file")
			}
			steps, _ := r.runTrial(tr, trial{fault: noFault})
			var trials []trial
			for _, at := range append(steps, step{}) {
				trials = append(trials, trial{hostKill, at}, trial{engineKill, at}, trial{powerCut, at})
				if at.Disk {
					trials = append(trials, trial{ioError, at})
				}
				if at.Grows {
					trials = append(trials, trial{fullDisk, at})
				}
			}
			trials = slices.DeleteFunc(trials, func(t trial) bool { return !strings.Contains(t.String(), *onlyTrials) })
			rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(tr.name))))).Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
			possible, struck := len(trials), 0
			if *trialsEach > 0 {
				trials = trials[:min(possible, *trialsEach)]
			}
			for _, trial := range trials {
				if _, hit := r.runTrial(tr, trial); hit {
					struck++
				}
			}
			t.Logf("%d steps, %d possible faults, %d tried, %d struck at their step", len(steps), possible, len(trials), struck)
		})
	}
}

// witness keeps a count both in its memory and on the disk, and ends if they differ, as they
// would if old memory met a newer disk.
const witness = `
echo kept > /kept; printf '%09d\n' 0 > /count; sync /kept /count /; mkfifo /dev/shm/never
(
	exec 3<>/dev/shm/never
	for ((n = 0; ; )); do
		read -r count </count; ((10#$count == n)) || exit
		printf '%09d\n' $((++n)) 1<>/count; read -rt 0.02 <&3
	done
) &>/dev/null &
echo $! > /dev/shm/witness`

// checkInside wakes or starts a sandbox. A witness that is alive must go on counting.
func (r *rig) checkInside(name string, programs, files bool) {
	r.Helper()
	found := r.run(name, `
		[[ $(</kept) == kept ]] && echo files
		read -r pid </dev/shm/witness && read -r was </count || exit 0
		while [[ -e /proc/$pid/fd/3 && $(</count) == "$was" ]]; do read -rt 0.005 <>/dev/shm/never; done
		[[ -e /proc/$pid/fd/3 ]] && echo programs || echo stale`)
	if strings.Contains(found, "stale") || programs && !strings.Contains(found, "programs") || files && !strings.Contains(found, "files") {
		r.Fatalf("%s has %q; wanted programs: %v, files: %v", name, found, programs, files)
	}
}

func (r *rig) run(name, script string) string {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.ctx, patient(time.Minute))
	defer cancel()
	result, err := r.api.Run(ctx, name, "bash", "-c", script)
	OK(r, err)
	return strings.TrimSpace(result.Stdout)
}

// atRest waits for a state that is true to what the sandbox has on this machine.
func (r *rig) atRest(name string) (s api.Sandbox) {
	r.Helper()
	defer func() {
		if r.Failed() {
			r.Logf("%s is %s (%s) %s", name, s.State, s.Reason, s.Error)
		}
	}()
	r.eventually(name+" rests in a state that the facts allow", func() bool {
		var err error
		s, err = r.api.Get(r.ctx, name)
		OK(r, err)
		_, unsaved := os.Stat(filepath.Join(r.home, subject.name, "disks", s.ID, "memory"))
		alive, saved := lifecycle.Live(s.State) && s.State != api.Hibernated, s.State == api.Asleep || s.State == api.Hibernated
		// A removal that failed may have left anything.
		return !lifecycle.InFlight(s.State) && alive == (r.keeperOf(s.ID) != 0) && (saved == (unsaved == nil) || s.Reason == "rm_failed")
	})
	return s
}

func (r *rig) exists(name string, must bool) bool {
	r.Helper()
	_, err := r.api.Get(r.ctx, name)
	exists := !api.IsCode(err, api.CodeNotFound) && r.atRest(name).State != api.Deleted
	if must && !exists {
		r.Fatal(name, "was acknowledged, and is gone")
	}
	return exists
}

// runTrial goes from an empty store back to one.
func (r *rig) runTrial(tr transition, t trial) (steps []step, hit bool) {
	var answer error
	defer func() {
		if r.Failed() {
			r.Logf("%v; the answer was: %v; the steps so far:\n%v", t, answer, steps)
		}
	}()
	req := api.CreateRequest{Name: "a", Idle: "never"}
	if tr.shared {
		req.Workspace = filepath.Join(r.dir, "project")
	}
	OK(r, errorOf(r.api.Create(r.ctx, req)))
	r.run("a", witness)
	if tr.prepare != nil {
		tr.prepare(r)
	}
	if tr.replaces {
		r.run("a", "echo > /latest; sync /latest /")
	}
	r.do("a", map[api.State]api.Verb{api.Running: api.Start, api.Paused: api.Pause, api.Asleep: api.Sleep, api.Hibernated: api.Hibernate, api.Stopped: api.Stop}[tr.from])

	steps, hit, answer = r.strike(tr, t)
	r.judge(tr, t.fault, answer)

	r.removeAll()
	OK(r, os.RemoveAll(filepath.Join(r.dir, "lull-workspaces", "b")))
	if t.fault == ioError || t.fault == fullDisk {
		// What could not be freed then is left for the next host.
		r.lull("host", "stop")
		r.api.Close()
	}
	r.awaitNoLeftovers(r.hostPID())
	return steps, hit
}

// strike asks for the transition, and returns once the fault is over. A kill whose step does not
// come strikes after the answer.
func (r *rig) strike(tr transition, t trial) (steps []step, hit bool, answer error) {
	host := r.hostPID()
	pids := []int{host}
	if r.keeperOf(Must(r.api.Get(r.ctx, "a")).ID) != 0 {
		pids = append(pids, r.only("lull-keeper"), r.only(subject.kernel))
	}
	var killed []process
	kill := func() {
		switch t.fault {
		case hostKill:
			_ = syscall.Kill(host, syscall.SIGKILL)
		case engineKill:
			killed = slices.DeleteFunc(r.processes(), func(p process) bool { return p.pid == host })
			killAll(killed)
		case powerCut:
			r.cutPower(host)
		}
	}
	counts := map[string]int{}
	remove, err := tripwire.Set(r.dir, pids, func(s tripwire.Step) (syscall.Errno, bool) {
		if !s.Repeat {
			counts[s.Name]++
			steps = append(steps, step{s, counts[s.Name]})
			hit = hit || steps[len(steps)-1] == t.step
		}
		switch {
		case !hit || t.fault == fullDisk && !s.Grows:
			return 0, true
		case t.fault == fullDisk:
			return syscall.ENOSPC, true
		case t.fault == ioError:
			return syscall.EIO, false
		}
		kill()
		return 0, false
	})
	OK(r, err)
	// This client starts no host, so nothing is asked twice.
	asker := client.New(client.Options{Dial: launch.Launcher{Home: home.Home(r.home)}.Existing})
	defer asker.Close()
	ctx, cancel := context.WithTimeout(r.ctx, patient(20*time.Second))
	defer cancel()
	answer = tr.ask(ctx, asker)
	remove()
	OK(r, ctx.Err())
	if !hit {
		kill()
	}
	switch t.fault {
	case hostKill:
		launch.AwaitExit(host)
		r.api.Close()
	case engineKill:
		for _, p := range killed {
			launch.AwaitExit(p.pid)
		}
	case powerCut:
		r.restorePower()
	}
	return steps, hit || t.Name == "", answer
}

// judge holds what a fault left to the guarantees.
func (r *rig) judge(tr transition, f fault, answer error) {
	if f == noFault {
		OK(r, answer)
	}
	state, processesDied := r.atRest("a").State, f == engineKill || f == powerCut
	saved := func(state api.State) bool { return state == api.Asleep || state == api.Hibernated }
	if afterCrash := lifecycle.Settle(tr.to, tr.to, lifecycle.Facts{Saved: saved(tr.to)}); answer == nil && state != tr.to && (!processesDied || state != afterCrash) {
		r.Fatalf("it was acknowledged as %s, and is %s", tr.to, state)
	}
	// Programs may go only with their processes, and not then if they were saved throughout.
	if !tr.ends && lifecycle.Live(tr.from) && !lifecycle.Live(state) && (!processesDied || saved(tr.from) && saved(tr.to)) {
		r.Fatal("it lost its programs, and is", state)
	}
	// A sleep that had saved when its processes died leaves nothing to ask for.
	again := answer != nil && (!processesDied || tr.to != api.Asleep || state != api.Hibernated)
	if tr.settle != nil {
		again = tr.settle(r, answer == nil)
	}
	if again {
		// A verb that needs programs is rightly refused once they have gone.
		if err := tr.ask(r.ctx, r.api); lifecycle.Live(state) || !lifecycle.Live(tr.from) || !api.IsCode(err, api.CodeWrongState) {
			OK(r, err)
			if tr.settle != nil {
				tr.settle(r, true)
			}
		}
	}
	if tr.to == api.Deleted {
		Equal(r, r.atRest("a").State, api.Deleted)
		return
	}
	r.checkInside("a", !tr.ends && lifecycle.Live(state) && lifecycle.Live(tr.from), !tr.replaces || !tr.ends)
	if tr.replaces {
		Equal(r, r.run("a", "ls /latest"), "")
		// What was replaced is in the first point that Lull took.
		points := slices.DeleteFunc(Must(r.api.Points(r.ctx, "a")), func(p api.Point) bool { return p.Before == "" })
		if len(points) == 0 {
			r.Fatal("no point has the old disk")
		}
		OK(r, errorOf(r.api.Revert(r.ctx, "a", points[0].Name, api.ReplaceOptions{NoPoint: true})))
		Equal(r, r.run("a", "ls /latest"), "/latest")
		r.checkInside("a", points[0].Memory, true)
	}
}
