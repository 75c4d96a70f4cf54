package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"lull/api"
)

// load is what a sandbox holds when it is copied.
type load struct {
	name                string
	memoryMiB, changeMB int
}

// changer writes half of its megabytes as one file, and half as files of 20 kB, a hundred to a folder.
const changer = `
import os, sys
mb = int(sys.argv[1])
with open("/workspace/large", "wb") as large:
    for _ in range(mb // 2): large.write(os.urandom(1000000))
for n in range(mb * 25):
    os.makedirs(f"/workspace/{n // 100}", exist_ok=True)
    with open(f"/workspace/{n // 100}/{n}", "wb") as small: small.write(os.urandom(20000))`

// ticker holds random data, and tells whoever connects the longest that it has been kept
// from running, in ms, since the last one did.
const ticker = `
import os, select, socket, sys, time
data = [os.urandom(1 << 20) for _ in range(int(sys.argv[1]))]
server, longest, last = socket.create_server(("127.0.0.1", 7000)), 0, time.monotonic()
while True:
    ready, now = select.select([server], [], [], 0.002)[0], time.monotonic()
    longest, last = max(longest, now - last), now
    if ready:
        with server.accept()[0] as peer: peer.send(b"%f" % (longest * 1000))
        longest = 0`

// copyTimer times the copying of one sandbox, through the API or the CLI.
type copyTimer struct {
	*turn
	store *store
	ctx   context.Context
}

const (
	sourceSandbox = "source"
	copySandbox   = "copy"
)

func timeForks(s *store, rounds, largeRounds int) (*trial, error) {
	t := &trial{unit: "ms, median (p95)", names: []string{"Lull API", "Lull CLI"}, unrivalled: true}
	race := func(rounds int, play func(copyTimer)) error {
		return t.race(rounds, func(next *turn) { play(copyTimer{next, s, context.Background()}) })
	}
	for _, l := range []load{{"idle", 0, 0}, {"64 MiB in use, 100 MB changed", 64, 100}, {"1 GiB in use, 2 GB changed", 1024, 2000}} {
		n := map[int]int{0: rounds, 100: largeRounds, 2000: (largeRounds + 1) / 2}[l.changeMB]
		err := s.prepareSource(l)
		if err == nil {
			err = race(n, func(c copyTimer) { c.copies(l) })
		}
		if err == nil {
			err = s.cli("template", "create", sourceSandbox, fmt.Sprint("plus-", l.changeMB))
		}
		if err := errors.Join(err, s.cli("rm", "--force", sourceSandbox)); err != nil {
			return t, err
		}
	}
	return t, race(rounds, func(c copyTimer) {
		c.create("create to first command, `lab`", "lab")
		c.create("the same, a template of it", "plus-0")
		c.create("the same, with 2 GB more in the template", "plus-2000")
	})
}

func (s *store) prepareSource(l load) error {
	if err := s.cli("create", sourceSandbox, "--start", "--memory", "2G"); err != nil || l.changeMB == 0 {
		return err
	}
	return errors.Join(s.cli("exec", sourceSandbox, "--", "python3", "-c", changer, fmt.Sprint(l.changeMB)),
		s.cli("run", sourceSandbox, "-d", "--", "python3", "-c", ticker, fmt.Sprint(l.memoryMiB)))
}

// either is a step through the API in the first column, and through the CLI in the second.
func (c copyTimer) either(call func() (any, error), args ...string) func() error {
	return func() (err error) {
		if c.index == 1 {
			return c.store.cli(args...)
		}
		_, err = call()
		return err
	}
}

func (c copyTimer) firstCommand(name string) func() error {
	return c.either(func() (any, error) { return c.store.client.Run(c.ctx, name, "true") }, "exec", name, "true")
}

func (c copyTimer) untimed(args ...string) { c.do(func() error { return c.store.cli(args...) }) }

func (c copyTimer) create(row, image string) {
	create := func() (any, error) {
		return c.store.client.Create(c.ctx, api.CreateRequest{Name: copySandbox, Image: image})
	}
	c.time(row, c.either(create, "create", copySandbox, "--start", "--image", image), c.firstCommand(copySandbox))
	c.untimed("rm", "--force", copySandbox)
}

func (c copyTimer) copies(l load) {
	client := c.store.client
	c.longestStall(l)
	c.time(l.name+": fork to first command", c.either(func() (any, error) {
		return client.Fork(c.ctx, sourceSandbox, api.ForkRequest{Name: copySandbox})
	}, "fork", sourceSandbox, copySandbox), c.firstCommand(copySandbox))
	c.recordStall(l, "fork")
	c.untimed("hibernate", copySandbox)
	c.time(l.name+": wake to first command", c.either(func() (any, error) { return client.Do(c.ctx, copySandbox, api.Wake) }, "wake", copySandbox), c.firstCommand(copySandbox))
	c.untimed("rm", "--force", copySandbox)

	c.longestStall(l)
	c.time(l.name+": point with memory", c.either(func() (any, error) {
		return client.TakePoint(c.ctx, sourceSandbox, api.PointRequest{Name: "p", Memory: true})
	}, "point", "take", sourceSandbox, "p", "--memory"))
	c.recordStall(l, "point")
	c.untimed("point", "rm", sourceSandbox, "p")
}

func (c copyTimer) recordStall(l load, cause string) {
	if l.changeMB > 0 {
		c.record(l.name+": source frozen by the "+cause, c.longestStall(l))
	}
}

func (c copyTimer) longestStall(l load) (ms float64) {
	c.do(func() error {
		if l.changeMB == 0 {
			return nil
		}
		time.Sleep(quiet)
		result, err := c.store.client.Run(c.ctx, sourceSandbox, "bash", "-c", "until cat </dev/tcp/127.0.0.1/7000; do sleep 0.1; done")
		if err == nil {
			ms, err = strconv.ParseFloat(strings.TrimSpace(result.Stdout), 64)
		}
		return err
	})
	return ms
}
