// Command bench times Lull beside stock runsc of the same version, tmux, slirp4netns and stock QEMU,
// taking turns in one run. docs/performance.md has the method and the figures.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// inNamespace marks the run that has its own mounts.
const inNamespace = "LULL_BENCH_UNSHARED"

// scalePart needs no rival, and so no root.
const scalePart = "scale"

func main() {
	lull := flag.String("lull", "bin/lull", "the lull command")
	runsc := flag.String("runsc", "bin/stock/runsc", "stock runsc")
	traffic := flag.String("traffic", "bin/tools/traffic", "the program in bench/traffic")
	vminit := flag.String("vminit", "bin/tools/vminit", "the program in bench/vminit")
	vmRounds := flag.Int("vm-rounds", 5, "samples of each row of the part vm")
	rounds := flag.Int("rounds", 40, "samples of each quick row")
	largeRounds := flag.Int("large-rounds", 8, "samples of each row that moves 100 MB or more")
	parts := flag.String("parts", "lifecycle,terminals,copies,network,first-byte,forks,vm", "what to time; scale is timed alone")
	var c crowd
	flag.IntVar(&c.hibernated, "hibernated", 2000, "hibernated sandboxes, for scale")
	flag.IntVar(&c.running, "running", 200, "running sandboxes, for scale")
	flag.DurationVar(&c.rest, "rest", 30*time.Second, "how long the idle host is watched, for scale")
	flag.Parse()
	log.SetFlags(0)
	if os.Geteuid() != 0 && *parts != scalePart {
		log.Fatal("stock runsc can save only as root: sudo make bench")
	}
	if os.Getenv(inNamespace) == "" && *parts != scalePart {
		cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inNamespace+"=1"), os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if err := cmd.Run(); err != nil {
			log.Fatal(err)
		}
		return
	}
	if err := run(*lull, *runsc, *traffic, *vminit, *parts, *rounds, *largeRounds, *vmRounds, c); err != nil {
		log.Fatal(err)
	}
}

// contender is one way of running one sandbox.
type contender interface {
	copier
	// create makes a stopped sandbox. A large one runs holder once started.
	create(large bool) error
	start() error
	exec(argv ...string) error
	pause() error
	resume() error
	hibernate() error
	wake() error
	// tidy does, untimed, whatever a wake leaves to its caller.
	tidy() error
	stop() error
	remove() error
}

func run(lull, runsc, traffic, vminit, parts string, rounds, largeRounds, vmRounds int, c crowd) (err error) {
	dir, err := os.MkdirTemp("/var/tmp", "lull-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	log.Print("preparing the lab image")
	store, err := openStore(lull, filepath.Join(dir, "store"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.close()) }()
	if parts == scalePart {
		t, err := timeScale(store, dir, c, rounds)
		if err == nil {
			t.report(os.Stdout)
		}
		return err
	}
	stock, err := newStock(runsc, filepath.Join(dir, "stock"), store.layer)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stock.close()) }()

	for part := range strings.SplitSeq(parts, ",") {
		log.Print("timing ", part)
		t := besideAPIAndCLI("stock `runsc`")
		t.contenders = []contender{stock, store.throughAPI(), store.throughCLI()}
		switch part {
		case "lifecycle":
			if err = t.run(false, rounds, (*turn).idle); err == nil {
				err = t.run(true, largeRounds, (*turn).large)
			}
		case "terminals":
			t, err = timeTerminals(store, dir, rounds, largeRounds)
		case "copies":
			if err = makeSources(dir); err == nil {
				err = t.run(false, largeRounds, func(turn *turn) { turn.copies(dir) })
			}
		case "network":
			t, err = timeNetwork(store, stock, traffic, dir, largeRounds)
		case "first-byte":
			t, err = timeFirstByte(store, traffic, rounds)
		case "forks":
			t, err = timeForks(store, rounds, largeRounds)
		case "vm":
			t, err = timeVMs(store, vminit, dir, vmRounds, os.Stdout)
		default:
			err = fmt.Errorf("there is no part %q", part)
		}
		if err != nil {
			return err
		}
		t.report(os.Stdout)
	}
	return nil
}

// The rows.
const (
	startRow       = "start to first command"
	execRow        = "`exec true`"
	pauseRow       = "pause"
	resumeRow      = "resume"
	hibernateIdle  = "hibernate, idle"
	wakeIdle       = "wake to first command, idle"
	hibernateLarge = "hibernate, 1 GiB in use"
	wakeLarge      = "wake to first command, 1 GiB in use"
)

// idle starts and ends with the sandbox stopped.
func (t *turn) idle() {
	t.time(startRow, t.start, t.execTrue)
	t.time(execRow, t.execTrue)
	t.time(pauseRow, t.pause)
	t.time(resumeRow, t.resume)
	t.time(hibernateIdle, t.hibernate)
	t.time(wakeIdle, t.wake, t.execTrue)
	t.do(t.tidy, t.stop)
}

// large starts and ends with the sandbox hibernated.
func (t *turn) large() {
	if t.warmUp {
		t.do(t.start, t.checkHeld, t.hibernate)
	}
	t.time(wakeLarge, t.wake, t.execTrue)
	t.do(t.checkHeld, t.tidy)
	t.time(hibernateLarge, t.hibernate)
}

func (t *turn) execTrue() error { return t.exec("true") }

// checkHeld returns once every page is back, and fails if any has changed.
func (t *turn) checkHeld() error { return t.exec("python3", "-c", checker) }

// holder keeps 1 GiB of random data, and checks it for whoever connects.
var holder = []string{"python3", "-c", `
import os, socket, zlib
server = socket.create_server(("127.0.0.1", 7000))
data = [os.urandom(1 << 20) for _ in range(1024)]
sums = [zlib.crc32(d) for d in data]
while True:
    with server.accept()[0] as peer:
        peer.send(b"y" if sums == [zlib.crc32(d) for d in data] else b"n")
`}

// awaitServer takes a port.
const awaitServer = `
import socket, time
for _ in range(500):
    try:
        peer = socket.create_connection(("127.0.0.1", %d))
        break
    except ConnectionRefusedError:
        time.sleep(0.01)
`

var checker = fmt.Sprintf(awaitServer, 7000) + `assert peer.recv(1) == b"y"`

// command runs a program and fails with what it printed.
func command(env []string, argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = slices.Concat(os.Environ(), env)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%.200q: %w: %s", argv, err, output)
	}
	return nil
}
