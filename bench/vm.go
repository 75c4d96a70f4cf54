package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm"
	"lull/internal/engine/vm/kit"
)

const (
	vmMemoryMiB = 1024
	// busyFor outlasts the 30 s for which Linux leaves a file's changed pages unwritten.
	busyFor = 36 * time.Second
)

// virtualMachine is one entrant of the part vm.
type virtualMachine interface {
	start() error
	exec(argv ...string) error
	hibernate() error
	wake() error
	// favourWake does, untimed, whatever makes the next wake fastest.
	favourWake() error
	tidy() error
	stop() error
}

func (*lullSandbox) favourWake() error { return nil }

// vmModel is what stock QEMU takes from one of Lull's machines, so as to be like it.
type vmModel struct {
	kit                        kit.Kit
	accel, base, kernelOptions string
	cpus                       int
	ramBytes                   int64
	emptyDisk                  []byte
}

func timeVMs(s *store, init, dir string, rounds int, out io.Writer) (t *trial, err error) {
	machines, folders := []virtualMachine{nil}, []string{filepath.Join(dir, "qemu")}
	for _, c := range []contender{s.throughAPI(), s.throughCLI()} {
		var sandbox api.Sandbox
		if sandbox, err = s.createVM(c.(*lullSandbox).name); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, c.remove()) }()
		machines, folders = append(machines, c.(*lullSandbox)), append(folders, filepath.Join(s.home, vm.Name, keepers.DisksDir, sandbox.ID))
		if err := c.stop(); err != nil {
			return nil, err
		}
	}
	model, err := s.modelOf(apiSandbox, folders[1])
	if err != nil {
		return nil, err
	}
	stock, err := newStockQEMU(model, init, folders[0])
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stock.end()) }()
	machines[0] = stock
	log.Printf("%s, under %s", model.kit.About(), model.accel)
	if err := stock.chooseWays(); err != nil {
		return nil, err
	}

	t = besideAPIAndCLI("stock QEMU")
	if err := t.race(rounds, func(next *turn) { next.vmLife(machines[next.index], folders[next.index]) }); err != nil {
		return nil, err
	}
	t.report(out)
	t = &trial{unit: t.unit, names: t.names[:2]}
	return t, t.race(1, func(next *turn) { next.vmBusy(machines[next.index]) })
}

// createVM starts a sandbox under KVM, or emulates it if Lull refuses that.
func (s *store) createVM(name string) (api.Sandbox, error) {
	ctx := context.Background()
	sandbox, err := s.client.Create(ctx, api.CreateRequest{Name: name, Engine: vm.Name, MemoryMiB: new(vmMemoryMiB), Idle: "never", Start: new(false)})
	created := err == nil
	if created {
		_, err = s.client.Do(ctx, name, api.Start)
	}
	if accel, _ := s.client.Setting(ctx, accelSetting); err == nil || api.AsError(err).Code != api.CodeUnsupported || accel.Value == control.TCG {
		return sandbox, err
	}
	log.Print(err)
	if _, err = s.client.Configure(ctx, accelSetting, control.TCG); err == nil && created {
		_, err = s.client.Remove(ctx, name, true)
	}
	if err != nil {
		return sandbox, err
	}
	return s.createVM(name)
}

const accelSetting = "engine.vm.accel"

// modelOf takes a stopped sandbox and its folder, and leaves it stopped.
func (s *store) modelOf(name, folder string) (m vmModel, err error) {
	ctx := context.Background()
	options, err := s.client.Run(ctx, name, "cat", "/proc/cmdline")
	ram, ramErr := os.Stat(filepath.Join(folder, control.RAMFile))
	sandbox, getErr := s.client.Get(ctx, name)
	accel, accelErr := s.client.Setting(ctx, accelSetting)
	// The booted kernel that a sandbox starts from has written to no disk.
	disks, _ := filepath.Glob(filepath.Join(s.home, vm.Name, "starts", "*", control.RootDisk+control.DiskSuffix))
	if err := errors.Join(err, ramErr, getErr, accelErr, s.cli("stop", name)); err != nil {
		return m, err
	} else if len(disks) == 0 {
		return m, errors.New("the store has no booted kernel")
	}
	m = vmModel{
		accel: accel.Value, base: filepath.Join(folder, control.RootDisk+control.BaseSuffix),
		kernelOptions: strings.TrimSpace(options.Stdout), cpus: sandbox.CPUs, ramBytes: ram.Size(),
	}
	m.kit, _ = kit.Current(filepath.Join(s.home, vm.Name, "kits"))
	m.emptyDisk, err = os.ReadFile(disks[0])
	return m, err
}

func running(m virtualMachine, argv ...string) func() error {
	return func() error { return m.exec(argv...) }
}

// vmLife starts and ends with the machine stopped. folder has its saved memory.
func (t *turn) vmLife(m virtualMachine, folder string) {
	first, check, change := running(m, "true"), asking(m, "check"), asking(m, "change")
	t.time(startRow, m.start, first)
	if t.warmUp {
		t.do(m.stop)
		return
	}
	t.do(first)
	t.time(execRow, first)
	t.do(running(m, vmHolder...))
	t.time("touch 256 MiB of fresh memory", asking(m, "touch"))
	t.time("first hibernate, 512 MiB in use", m.hibernate)
	t.do(m.favourWake)
	t.time("wake to first command", m.wake, first)
	t.time("then read all 512 MiB", check)
	t.do(m.tidy, change)
	t.time("hibernate after 32 MiB of changes", m.hibernate)
	t.do(m.favourWake)
	t.time("wake until the machine runs", m.wake)
	t.do(check, m.tidy, m.hibernate, m.favourWake, func() error { return evict(folder) })
	t.time("wake to first command, cold cache", m.wake, first)
	t.time("then read all 512 MiB, cold cache", check)
	t.time("then rewrite all 512 MiB", asking(m, "rewrite"))
	t.do(m.tidy, m.stop)
}

// vmBusy samples each pass of a program that keeps rewriting its memory, in a machine that has woken.
func (t *turn) vmBusy(m virtualMachine) {
	if t.warmUp {
		return
	}
	t.do(m.start, running(m, vmHolder...), m.hibernate, m.wake, m.tidy)
	for began := time.Now(); t.err == nil && time.Since(began) < busyFor; {
		t.time(fmt.Sprintf("rewrite 512 MiB, again and again for %.0f s", busyFor.Seconds()), asking(m, "rewrite"))
	}
	t.do(asking(m, "check"), m.stop)
}

// evict drops a machine's files from the page cache, but for the bases, which others share.
func evict(folder string) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasSuffix(path, control.BaseSuffix) {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
	})
}

// asking returns the step that has vmHolder call one of its functions.
func asking(m virtualMachine, function string) func() error {
	return running(m, "sh", "-c", "echo "+function+" >/ask; read a </said; test $a = True")
}

// vmHolder returns once a process has 512 MiB in use. Each MiB is another stretch of some random
// bytes, since an emulated CPU makes those slowly. Neither side compresses or merges pages.
var vmHolder = []string{"python3", "-c", `
import mmap, os, zlib
M = 1 << 20
for pipe in "/ask", "/said":
    if not os.path.exists(pipe): os.mkfifo(pipe)
filled, tell = os.pipe()
if os.fork():
    os.close(tell)
    os._exit(0 if os.read(filled, 1) else 1)
def fresh(size): return mmap.mmap(-1, size, mmap.MAP_PRIVATE)
noise, held, sums, turn = memoryview(os.urandom(2 * M)), memoryview(fresh(512 * M)), [0] * 512, 0
def stretch(at): return noise[at * 8:at * 8 + M]
def write(count):
    global turn
    for i in range(count):
        turn = (turn + 1) % 521
        held[i * M:(i + 1) * M], sums[i] = stretch(turn), known[turn]
    return True
def change(): return write(32)
def rewrite(): return write(512)
def check(): return sums == [zlib.crc32(held[i * M:(i + 1) * M]) for i in range(512)]
def touch():
    with fresh(256 * M) as m: m[::4096] = b"x" * (256 * M // 4096)
    return True
known = [zlib.crc32(stretch(at)) for at in range(521)]
rewrite()
os.write(tell, b"y")
while True:
    with open("/ask") as f: answer = globals()[f.read().strip()]()
    with open("/said", "w") as f: print(answer, file=f)
`}
