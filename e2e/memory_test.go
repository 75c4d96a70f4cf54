package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"lull/api"
	"lull/internal/cgroup"
	. "lull/internal/testkit"
)

const gibibyte = "b'x' * (1 << 30)"

func TestGreedyProgramDiesAlone(t *testing.T) {
	for name, newWorld := range map[string]func(*testing.T) *world{"root": func(t *testing.T) *world { return newWorld(t) }, "plain": ownersWorld} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			Equal(t, decode[api.Sandbox](w, "create", "a", "--memory", "128M", "--cpus", "1", "--start").Limits.Memory, true)
			w.sees("a", 1, 128)
			intact := w.startMarker("a")
			for range 2 {
				Equal(t, w.try("exec", "a", "python3", "-c", gibibyte).code, 137)
				intact()
				Contains(t, w.lull("console", "a"), subject.killedFor128MiB...)
				w.lull("hibernate", "a")
			}
		})
	}
}

func TestCgroupIsTheLastResort(t *testing.T) {
	w := newWorld(t)
	s := decode[api.Sandbox](w, "create", "a", "--memory", "2G", "--start")
	var run struct{ Cgroup cgroup.Group }
	OK(t, json.Unmarshal(Must(os.ReadFile(filepath.Join(w.home, subject.name, "runs", s.ID))), &run))
	Need(t, run.Cgroup.Dirs[cgroup.Memory] != "", "a cgroup")
	w.sh("a", "echo kept > /file"+subject.flush)
	// The sandbox's kernel does not know of this limit.
	OK(t, run.Cgroup.Limit(cgroup.Limits{CPUs: 2, MemoryBytes: 128 << 20, Tasks: 4096}))
	if w.try("exec", "a", "python3", "-c", gibibyte).code == 0 {
		t.Fatal("a program took 1 GiB")
	}
	w.lull("wait", "a", "--state", "stopped")
	w.is("a", api.Stopped, api.ReasonOutOfMemory)
	Equal(t, w.sh("a", "cat /file"), "kept")
}

// smallWorld is one whose host and sandboxes share a cgroup of 1 GiB.
type smallWorld struct {
	*world
	group cgroup.Group
}

func newSmallWorld(t *testing.T) smallWorld {
	parent := cgroup.Parent()()
	Need(t, parent.Dirs[cgroup.Memory] != "", "a cgroup")
	group := cgroup.Group{V2: parent.V2, Dirs: map[string]string{cgroup.Memory: parent.Dirs[cgroup.Memory]}}.Child("lull-test-" + rand.Text())
	hosts := group.Child("host")
	OK(t, group.Make())
	t.Cleanup(func() {
		for _, g := range []cgroup.Group{hosts, group.Child("lull"), group} {
			OK(t, g.Remove())
		}
	})
	OK(t, group.Limit(cgroup.Limits{MemoryBytes: 1 << 30}))
	OK(t, hosts.Make())
	w := newWorld(t)
	w.lull("host", "stop")
	start := w.command()
	start.Path, start.Args = Must(exec.LookPath("sh")), []string{"sh", "-ec", `echo $$ > "$0/cgroup.procs"; "$1" host start`, hosts.Dirs[cgroup.Memory], w.program}
	OK(t, start.Run())
	return smallWorld{w, group}
}

// leaveRoom sets the reserve just under what is free.
func (w smallWorld) leaveRoom(mib int64) {
	free := 1<<30 - w.group.MemoryCharged() + w.group.MemoryReclaimable()
	w.lull("config", "set", "host.memory_reserve", fmt.Sprint(free>>20-mib, "M"))
}

// hold leaves a program that has 120 MiB.
func (w smallWorld) hold(name string) {
	w.lull("exec", name, "--", "python3", "-c", "import os, signal\ndata = b'x' * (120 << 20)\nif not os.fork(): signal.pause()")
}

// laden makes sandboxes that hold that, and puts them away in order.
func (w smallWorld) laden(verb string, names ...string) (intact map[string]func()) {
	intact = map[string]func(){}
	for _, name := range names {
		w.lull("create", name, "--start")
		intact[name] = w.startMarker(name)
		w.hold(name)
		w.lull(verb, name)
	}
	return intact
}

func (w smallWorld) states(names ...string) string {
	var all []string
	for _, name := range names {
		all = append(all, string(w.inspect(name).State))
	}
	return strings.Join(all, " ")
}

func TestIdlestHibernateFirst(t *testing.T) {
	w := newSmallWorld(t)
	intact := w.laden("pause", "b", "a", "c")
	w.lull("create", "busy", "--start")
	w.leaveRoom(70)
	w.hold("busy")
	w.lull("wait", "b", "--state", "hibernated")
	w.is("b", api.Hibernated, api.ReasonLowMemory)
	Equal(t, w.states("a", "c", "busy"), "paused paused running")

	intact["b"]()
	Equal(t, w.states("b", "a", "c", "busy"), "running hibernated paused running")
	w.is("a", api.Hibernated, api.ReasonLowMemory)

	w.lull("config", "set", "host.memory_reserve", "off")
	intact["a"]()
	intact["c"]()
}

func TestStartThatCannotFitLosesNothing(t *testing.T) {
	w := newSmallWorld(t)
	names := words("a b c")
	intact := w.laden("hibernate", names...)
	w.lull("create", "small", "--start")
	w.lull("pause", "small")
	w.leaveRoom(70)
	w.refused(1, words("wake a"), fmt.Sprint("cannot wake a: it needs ", (120+subject.idleMiB)/100), "MiB free", "in reserve", "host.memory_reserve")
	w.refused(125, words("exec a true"), "it needs")
	// Putting the small one away would not have been enough.
	Equal(t, w.states("a", "small"), "hibernated paused")
	w.lull("stop", "small")

	// There is room for one of three.
	w.leaveRoom(195 + subject.idleMiB)
	var wakes sync.WaitGroup
	for _, name := range names {
		wakes.Go(func() {
			if _, err := w.api.Do(w.ctx, name, api.Wake); err != nil && !api.IsCode(err, api.CodeNoMemory) {
				t.Error(err)
			}
		})
	}
	wakes.Wait()
	Equal(t, strings.Count(w.states(names...), "running"), 1)
	for _, name := range names {
		w.lull("hibernate", name)
	}

	w.lull("config", "set", "host.memory_reserve", "2G")
	w.refused(1, words("start small"), "cannot start small: it needs")
	w.is("small", api.Stopped, "start_failed")
	w.refused(2, words("config set host.memory_reserve 99%"), "percentage")
	w.lull("config", "set", "host.memory_reserve", "5%")
	for _, name := range names {
		intact[name]()
		w.lull("hibernate", name)
	}

	OK(t, w.group.Limit(cgroup.Limits{MemoryBytes: 128 << 20}))
	w.lull("stop", "c")
	w.is("c", api.Stopped, "user_stop")
	Contains(t, w.onHost("cat store/host.log"), "stopping without a clean shutdown")
}

func TestFailedEvictionIsNotRepeated(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	intact := w.startMarker("a")
	w.lull("pause", "a")
	// A save is drafted there.
	w.onHost(fmt.Sprintf("mv %s away; touch %[1]s", inStore("trash")))
	w.lull("config", "set", "host.memory_reserve", "1000T")
	failures := func() int { return strings.Count(w.lull("history", "a"), "hibernate_failed") }
	w.eventually("the save fails", func() bool { return failures() > 0 })
	time.Sleep(1500 * time.Millisecond)
	Equal(t, failures(), 1)
	w.lull("config", "set", "host.memory_reserve", "off")
	w.onHost(fmt.Sprintf("rm %s; mv away %[1]s", inStore("trash")))
	intact()
}
