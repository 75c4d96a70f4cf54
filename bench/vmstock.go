package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/durable"
	"lull/internal/engine/control"
	"lull/internal/engine/vm"
	"lull/internal/engine/vm/kit"
)

// qemuPatience ends a run whose machine has hung.
const qemuPatience = 3 * time.Minute

// stockQEMU is the kit's QEMU and kernel, used as QEMU's manual says.
type stockQEMU struct {
	vmModel
	dir string
	// A way is a list of the capabilities to migrate with. The file is in that of savedAs.
	bestToSave, bestToWake, savedAs string

	process         *exec.Cmd
	monitor, serial *lineSocket
}

func newStockQEMU(model vmModel, init, dir string) (*stockQEMU, error) {
	q := &stockQEMU{vmModel: model, dir: dir}
	return q, errors.Join(os.Mkdir(dir, 0o700), vm.WriteInitrd(q.path("initrd"), init, q.kit), q.renewDisk())
}

func (q *stockQEMU) path(name string) string { return filepath.Join(q.dir, name) }

// renewDisk spares the next boot a replay of the journal.
func (q *stockQEMU) renewDisk() error {
	return errors.Join(os.WriteFile(q.path("disk"), q.emptyDisk, 0o600), durable.SyncDir(q.path("disk")))
}

type lineSocket struct {
	*os.File
	lines *bufio.Scanner
}

func newLineSocket() (ours *lineSocket, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	f := os.NewFile(uintptr(ends[0]), "qemu")
	return &lineSocket{f, bufio.NewScanner(f)}, os.NewFile(uintptr(ends[1]), "qemu"), nil
}

func (s *lineSocket) send(v any) error { return json.NewEncoder(s).Encode(v) }

// await reads up to a line that has either mark, and fails unless it has the good one.
func (s *lineSocket) await(good, bad string) error {
	_ = s.SetReadDeadline(time.Now().Add(qemuPatience))
	var said strings.Builder
	for s.lines.Scan() {
		line := s.lines.Text()
		if strings.Contains(line, good) {
			return nil
		} else if said.WriteString(line + "\n"); strings.Contains(line, bad) {
			break
		}
	}
	return errors.Join(fmt.Errorf("stock QEMU did not say %s: %s", good, &said), s.lines.Err())
}

func (q *stockQEMU) launch(more ...string) (err error) {
	theirs, errs := make([]*os.File, 2), make([]error, 2)
	q.monitor, theirs[0], errs[0] = newLineSocket()
	q.serial, theirs[1], errs[1] = newLineSocket()
	defer control.CloseFiles(theirs...)
	if err := errors.Join(errs...); err != nil {
		return err
	}
	const libraries = "usr/lib/x86_64-linux-gnu"
	cmd := exec.Command("usr/lib64/ld-linux-x86-64.so.2", append([]string{
		"--library-path", libraries, "." + kit.QEMU, "-L", "usr/share/qemu", "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
		"-machine", "microvm,acpi=on,rtc=on,pcie=off,usb=off", "-bios", "qboot.rom", "-global", "virtio-mmio.force-legacy=off",
		"-accel", q.accel, "-cpu", "max,la57=off", "-smp", strconv.Itoa(q.cpus), "-m", fmt.Sprint(q.ramBytes, "B"),
		"-chardev", "socket,id=monitor,fd=3", "-mon", "monitor,mode=control", "-chardev", "socket,id=serial,fd=4", "-serial", "chardev:serial",
		"-blockdev", "file,node-name=base,read-only=on,locking=off,filename=" + q.base,
		"-blockdev", "qcow2,node-name=disk,backing=base,file.driver=file,file.filename=" + q.path("disk"), "-device", "virtio-blk-device,drive=disk",
		"-kernel", kit.Kernel, "-initrd", q.path("initrd"), "-append", q.kernelOptions + " quiet",
	}, more...)...)
	cmd.Dir, cmd.Env, cmd.ExtraFiles, cmd.Stderr = string(q.kit), []string{"QEMU_MODULE_DIR=" + libraries + "/qemu"}, theirs, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	q.process = cmd
	return q.call("qmp_capabilities", nil)
}

type object = map[string]any

func (q *stockQEMU) order(command string, arguments object) error {
	request := object{"execute": command}
	if arguments != nil {
		request["arguments"] = arguments
	}
	return q.monitor.send(request)
}

func (q *stockQEMU) call(command string, arguments object) error {
	return errors.Join(q.order(command, arguments), q.monitor.await(`{"return"`, `{"error"`))
}

// migrate moves the machine to or from its file.
func (q *stockQEMU) migrate(command string) error {
	capabilities := []object{{"capability": "events", "state": true}}
	for _, name := range []string{"mapped-ram", "multifd"} {
		capabilities = append(capabilities, object{"capability": name, "state": strings.Contains(q.savedAs, name)})
	}
	err := errors.Join(q.call("migrate-set-capabilities", object{"capabilities": capabilities}),
		q.call("migrate-set-parameters", object{"max-bandwidth": int64(1) << 40, "multifd-channels": runtime.NumCPU()}))
	if err == nil {
		err = q.call(command, object{"uri": "file:" + q.path("memory")})
	}
	if err != nil {
		return err
	}
	return q.monitor.await(`"status": "completed"`, `"status": "failed"`)
}

// chooseWays finds the fastest on this host to hibernate, and the fastest to wake.
func (q *stockQEMU) chooseWays() error {
	ways := []string{"", "mapped-ram", "mapped-ram multifd"}
	t := &trial{unit: "stock QEMU's ways, ms", names: []string{"plain", ways[1], ways[2]}, unrivalled: true}
	if err := errors.Join(q.start(), q.exec(vmHolder...)); err != nil {
		return err
	}
	err := t.race(2, func(next *turn) {
		if q.bestToSave = ways[next.index]; !next.warmUp {
			next.time("hibernate", q.hibernate)
			next.time("wake", q.wake)
			next.do(q.tidy)
		}
	})
	if err != nil {
		return err
	}
	best := func(row string) string {
		return slices.MinFunc(ways, func(a, b string) int {
			return cmp.Compare(t.median(row, slices.Index(ways, a)), t.median(row, slices.Index(ways, b)))
		})
	}
	q.bestToSave, q.bestToWake = best("hibernate"), best("wake")
	t.report(os.Stderr)
	return errors.Join(asking(q, "check")(), q.stop())
}

func (q *stockQEMU) answer() error { return q.serial.await("vminit: <nil>", "vminit: ") }

func (q *stockQEMU) start() error {
	if err := q.launch(); err != nil {
		return err
	}
	return q.answer()
}

func (q *stockQEMU) exec(argv ...string) error { return errors.Join(q.serial.send(argv), q.answer()) }

func (q *stockQEMU) hibernate() error { return q.save(q.bestToSave) }

// favourWake writes the file again, if another way wakes faster.
func (q *stockQEMU) favourWake() error {
	if q.savedAs == q.bestToWake {
		return nil
	}
	return errors.Join(q.wake(), q.tidy(), q.save(q.bestToWake))
}

// save stops the CPUs first, so that no page is written twice.
func (q *stockQEMU) save(way string) error {
	q.savedAs = way
	return errors.Join(q.call("stop", nil), q.migrate("migrate"), durable.SyncDir(q.path("memory")), q.end())
}

func (q *stockQEMU) wake() error {
	if err := q.launch("-incoming", "defer"); err != nil {
		return err
	}
	return errors.Join(q.migrate("migrate-incoming"), q.call("cont", nil))
}

func (q *stockQEMU) tidy() error { return os.Remove(q.path("memory")) }

func (q *stockQEMU) stop() error { return errors.Join(q.end(), q.renewDisk()) }

// end kills QEMU, which is quicker than its own way out.
func (q *stockQEMU) end() error {
	if q.process == nil {
		return nil
	}
	err := q.process.Process.Kill()
	_, q.process = q.process.Wait(), nil
	return errors.Join(err, q.monitor.Close(), q.serial.Close())
}
