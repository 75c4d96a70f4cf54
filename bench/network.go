package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"lull/api"
)

const (
	guestPort = 8000
	// guestTraffic is where each sandbox has the traffic program.
	guestTraffic = "/traffic"
)

// networked is somewhere that the traffic program serves on guestPort, and can be run.
type networked struct {
	// run is the command that runs traffic there.
	run []string
	// host is its name for the host's loopback, and inbound the host's address for its server.
	host, inbound string
}

// loads are the rows: traffic's arguments after the address, and what a run counts as.
var loads = []struct {
	row, args string
	amount    float64
}{
	{"send, MB/s", "1 1 500000000 0 keep", 500},
	{"fetch, MB/s", "1 1 0 500000000 keep", 500},
	{"requests/s, one connection", "1 2000 0 200 keep", 2000},
	{"requests/s, 32 connections", "32 20000 0 200 keep", 20000},
	{"requests/s, a new connection for each", "1 1000 0 200 close", 1000},
}

func timeNetwork(store *store, stock *stock, traffic, dir string, rounds int) (t *trial, err error) {
	var started background
	defer started.stop()
	server, err := started.start(exec.Command(traffic, "serve", "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	_, hostPort, _ := net.SplitHostPort(server)
	own, err := store.networked("network", traffic, hostPort)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.cli("rm", "--force", "network")) }()
	peer, err := stock.networked(&started, traffic)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stock.remove()) }()
	namespace, inbound, err := started.slirp(filepath.Join(dir, "slirp.sock"))
	bare := networked{[]string{"nsenter", "--net=" + namespace, traffic}, slirpHost, inbound}
	if err == nil {
		_, err = started.start(bare.command("serve", fmt.Sprint(":", guestPort)))
	}
	if err != nil {
		return nil, err
	}

	all := []networked{own, peer, bare}
	t = &trial{unit: "median (p5)", rates: true, names: []string{"Lull", "runsc and slirp4netns", "slirp4netns, no sandbox"}}
	return t, t.race(rounds, func(turn *turn) {
		n := all[turn.index]
		for _, load := range loads {
			turn.rate("out: "+load.row, load.amount, n.command(append([]string{n.host + ":" + hostPort}, strings.Fields(load.args)...)...))
		}
		for _, load := range loads {
			turn.rate("in: "+load.row, load.amount, exec.Command(traffic, append([]string{n.inbound}, strings.Fields(load.args)...)...))
		}
	})
}

func (n networked) command(args ...string) *exec.Cmd {
	return exec.Command(n.run[0], append(n.run[1:len(n.run):len(n.run)], args...)...)
}

// rate runs a client of traffic, which times itself.
func (t *turn) rate(row string, amount float64, client *exec.Cmd) {
	time.Sleep(quiet)
	t.do(func() error {
		client.Stderr = os.Stderr
		output, err := client.Output()
		if err != nil {
			return fmt.Errorf("%s, %s: %w", t.trial.names[t.index], row, err)
		}
		nanoseconds, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
		t.record(row, amount/nanoseconds*1e9)
		return err
	})
}

// networked makes a sandbox with default settings that can reach one port of the host.
func (s *store) networked(name, traffic, hostPort string) (n networked, err error) {
	n = networked{run: []string{"env", "LULL_HOME=" + s.home, s.program, "exec", name, "--", guestTraffic}, host: api.HostName}
	for _, args := range [][]string{
		{"create", name, "--start", "--allow", "host:" + hostPort},
		{"cp", traffic, name + ":" + guestTraffic},
		{"run", name, "-d", "--", guestTraffic, "serve", fmt.Sprint(":", guestPort)},
	} {
		if err := s.cli(args...); err != nil {
			return n, err
		}
	}
	port, err := s.client.AddPort(context.Background(), name, api.PortRequest{GuestPort: guestPort, HostPort: new(0)})
	n.inbound = fmt.Sprint(port.Address, ":", port.HostPort)
	return n, err
}

func (s *stock) networked(started *background, traffic string) (n networked, err error) {
	if s.namespace, n.inbound, err = started.slirp(s.path("slirp.sock")); err != nil {
		return n, err
	}
	if err := errors.Join(command(nil, "cp", traffic, s.path("rootfs"+guestTraffic)), s.configure(guestTraffic, "serve", fmt.Sprint(":", guestPort))); err != nil {
		return n, err
	}
	n.run, n.host = append(append([]string{s.program}, s.flags()...), "exec", stockID, guestTraffic), slirpHost
	return n, s.start()
}

// timeFirstByte sets a request that wakes a web server beside a wake that is asked for.
func timeFirstByte(store *store, traffic string, rounds int) (t *trial, err error) {
	const name = "web"
	n, err := store.networked(name, traffic, "1")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.cli("rm", "--force", name)) }()
	verb := func(verb api.Verb) func() error {
		return func() error {
			_, err := store.client.Do(context.Background(), name, verb)
			return err
		}
	}
	request := func() error {
		conn, err := net.Dial("tcp", n.inbound)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		if _, err = fmt.Fprint(conn, "GET /200 HTTP/1.1\r\n\r\n"); err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		return err
	}
	ways := []func() error{verb(api.Wake), request}
	t = &trial{unit: "ms, median (p95)", names: []string{"wake", "first byte through a port"}}
	if err := command(nil, append(n.run[:len(n.run)-1:len(n.run)-1], "python3", "-c", fmt.Sprintf(awaitServer, guestPort))...); err != nil {
		return nil, err
	}
	return t, t.race(rounds, func(turn *turn) {
		turn.do(request, verb(api.Hibernate))
		turn.time("a hibernated web server", ways[turn.index])
	})
}
