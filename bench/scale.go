package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"lull/api"
	"lull/internal/launch"
)

// crowd is how full a store is made, and how long it is watched at rest.
type crowd struct {
	hibernated, running int
	rest                time.Duration
}

// timeScale compares a store that holds a crowd with one that holds a single sandbox.
func timeScale(empty *store, dir string, c crowd, rounds int) (t *trial, err error) {
	full, err := openStore(empty.program, filepath.Join(dir, "full"))
	if err != nil {
		return nil, err
	}
	stores := []*store{empty, full}
	t = &trial{unit: "ms, median (p95)", names: []string{"empty", fmt.Sprintf("%d hibernated, %d running", c.hibernated, c.running)}, unrivalled: true}
	defer func() { err = errors.Join(err, empty.removeAll(), full.removeAll(), full.close()) }()
	for _, s := range stores {
		if err := errors.Join(s.cli("config", "set", "host.idle_timeout", "0"), s.add(apiSandbox, true)); err != nil {
			return nil, err
		}
	}
	if err := each(c.hibernated+c.running, func(n int) error { return full.add(fmt.Sprint("s", n), n < c.hibernated) }); err != nil {
		return nil, err
	}
	ctx := context.Background()
	race := func(rounds int, play func(*turn, *store)) {
		if err == nil {
			err = t.race(rounds, func(turn *turn) { play(turn, stores[turn.index]) })
		}
	}
	race(rounds, func(turn *turn, s *store) {
		probe := s.throughAPI()
		turn.time(wakeIdle, probe.wake, func() error { return probe.exec("true") })
		turn.do(probe.hibernate)
	})
	race(rounds, func(turn *turn, s *store) {
		// Each look finds the sizes out of date, as one that is typed would.
		time.Sleep(lookGap)
		turn.time("`ls`, API", func() error { return errorOf(s.client.List(ctx, false)) })
		time.Sleep(lookGap)
		turn.time("`ls`, CLI", func() error { return s.cli("ls") })
	})
	for _, s := range stores {
		if err == nil {
			err = s.costAtRest(c.rest)
		}
	}
	race(max(3, rounds/4), func(turn *turn, s *store) {
		turn.do(s.killHost)
		turn.time("`ls`, CLI, with no host", func() error { return s.cli("ls") })
		turn.time("a new host takes over", func() error { return s.cli("host", "start") })
		// It greets each guest after it has begun to serve.
		time.Sleep(time.Duration(c.running) * 10 * time.Millisecond)
	})
	if err != nil {
		return nil, err
	}
	fmt.Printf("wake in the full store ÷ in the empty one: %.2f\n\n", t.median(wakeIdle, 1)/t.median(wakeIdle, 0))
	return t, full.expect(map[api.State]int{api.Hibernated: c.hibernated + 1, api.Running: c.running})
}

const lookGap = 250 * time.Millisecond

func errorOf[T any](_ T, err error) error { return err }

// each works on a few at a time.
func each(count int, do func(n int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(4)
	for n := 0; n < count && failed.Err() == nil; n++ {
		if n > 0 && n%200 == 0 {
			log.Printf("%d of %d", n, count)
		}
		group.Go(func() error { return do(n) })
	}
	return group.Wait()
}

func (s *store) add(name string, hibernate bool) error {
	_, err := s.client.Create(context.Background(), api.CreateRequest{Name: name, Idle: "1d"})
	if err != nil || !hibernate {
		return err
	}
	return errorOf(s.client.Do(context.Background(), name, api.Hibernate))
}

func (s *store) removeAll() error {
	all, err := s.client.List(context.Background(), false)
	return errors.Join(err, each(len(all), func(n int) error { return errorOf(s.client.Remove(context.Background(), all[n].ID, true)) }))
}

// expect fails if the figures were not those of the store that was asked for.
func (s *store) expect(want map[api.State]int) error {
	all, err := s.client.List(context.Background(), false)
	for _, found := range all {
		want[found.State]--
	}
	for state, missing := range want {
		if missing != 0 {
			err = errors.Join(err, fmt.Errorf("the count of %s sandboxes is off by %d", state, -missing))
		}
	}
	return err
}

func (s *store) killHost() error {
	status, err := s.client.Status(context.Background())
	if err == nil {
		err = syscall.Kill(status.PID, syscall.SIGKILL)
		launch.AwaitExit(status.PID)
	}
	s.client.Close()
	return err
}

// costAtRest prints what the host, and all the processes below it, use while nothing is asked.
func (s *store) costAtRest(rest time.Duration) error {
	status, err := s.client.Status(context.Background())
	if err != nil {
		return err
	}
	// gVisor gives back what it used to start once the guest has been idle a moment.
	time.Sleep(3 * time.Second)
	host, below := []int{status.PID}, descendants(status.PID)
	hostBefore, belowBefore, began := cpuTime(host), cpuTime(below), time.Now()
	time.Sleep(rest)
	percent := func(used time.Duration) float64 { return 100 * used.Seconds() / time.Since(began).Seconds() }
	hostShare, belowShare := percent(cpuTime(host)-hostBefore), percent(cpuTime(below)-belowBefore)
	descriptors, _ := os.ReadDir(fmt.Sprint("/proc/", status.PID, "/fd"))
	fmt.Printf("%s, idle for %v: the host uses %.3f%% of a core, %d MiB of private memory and %d descriptors; its %d other processes use %.3f%%\n",
		filepath.Base(s.home), rest, hostShare, privateKiB(status.PID)>>10, len(descriptors), len(below), belowShare)
	return nil
}

// taskFiles returns the words of one file of each of a process's threads.
func taskFiles(pid int, name string) (all [][]string) {
	paths, _ := filepath.Glob(fmt.Sprint("/proc/", pid, "/task/*/", name))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		all = append(all, strings.Fields(string(text)))
	}
	return all
}

func descendants(pid int) (all []int) {
	for _, children := range taskFiles(pid, "children") {
		for _, word := range children {
			child, _ := strconv.Atoi(word)
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

func cpuTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		for _, words := range taskFiles(pid, "schedstat") {
			if len(words) > 0 {
				nanoseconds, _ := strconv.ParseInt(words[0], 10, 64)
				total += time.Duration(nanoseconds)
			}
		}
	}
	return total
}

func privateKiB(pid int) (size int) {
	text, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/status"))
	_, rest, _ := strings.Cut(string(text), "RssAnon:")
	_, _ = fmt.Sscan(rest, &size)
	return size
}
