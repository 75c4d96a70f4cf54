package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

// engineFacts is all that the tests know of an engine.
type engineFacts struct {
	// name is also that of its folder in a store.
	name string
	// kernel is the name of the process that runs the guest.
	kernel string
	// settings make it the default.
	settings []string
	// plant gives its folder what it would fetch, and prepared is what a first start adds to that.
	plant    func(folder string) error
	prepared string

	// slowness multiplies time limits, and divides the largest amounts of work.
	slowness time.Duration
	// preparedMiB is the most room that prepared takes, and machineMiB what a running sandbox's memory does.
	preparedMiB, machineMiB int
	// runningRoomMiB is the free room without which a guest may wait for more.
	runningRoomMiB int
	// reservesDisks says that a disk with a limit is made whole, by root.
	reservesDisks bool
	// flush ends a script whose writes are to outlive a crash of the guest's kernel.
	flush string
	// killedFor128MiB is what the console says of a python3 that passes that limit.
	killedFor128MiB []string
	// spareMiB is how far the memory that a guest sees may exceed its limit.
	spareMiB int
	// warmingMiB is what a sandbox may grow by as it first runs its programs.
	warmingMiB int
	// kernelLines matches what the kernel writes to the console.
	kernelLines string
	// idleMiB and idleCPU bound what an idle sandbox costs, in 2 s.
	idleMiB int64
	idleCPU time.Duration

	// These are in the folder of a sandbox with saved memory: the kernel's state, the guest's
	// pages, another file that a wake needs, and all that must be put back to wake from it again.
	state, pages, index, moment string
	// usedPage is an offset in pages that holds data.
	usedPage int
}

var engines = map[string]engineFacts{
	"gvisor": {
		name: "gvisor", kernel: "lull-sentry",
		slowness: 1, reservesDisks: true, idleMiB: 25, idleCPU: 8 * time.Millisecond,
		state: "memory/kernel", pages: "memory/pages", index: "memory/page-index", moment: "memory", usedPage: 70000,

		killedFor128MiB: []string{"out of memory: killed", `"python3"`, "128 MiB"},
	},
	"vm": {
		name: "vm", kernel: "qemu-system-x86", settings: []string{"defaults.engine vm", "engine.vm.accel tcg"},
		plant: func(folder string) error { return fixture.PlantKit(folder + "/kits") }, prepared: "kits bases starts",
		slowness: 5, preparedMiB: 1000, machineMiB: 300, runningRoomMiB: 20, flush: "; sync",
		spareMiB: 70, warmingMiB: 30, idleMiB: 128, idleCPU: 100 * time.Millisecond,
		state: "memory/devices", pages: "ram", index: "memory/held", moment: "memory ram root.qcow2 state.qcow2", usedPage: 17 << 20,

		killedFor128MiB: []string{"out of memory: Killed", "(python3)", "limit 131072kB"},
		kernelLines:     `(?m)^\[ *\d+\.\d{6}\] .*\n`,
	},
}

// subject is the engine that the tests are about.
var subject = engines[fixture.Engine()]

// patient scales a time limit.
func patient(limit time.Duration) time.Duration { return limit * subject.slowness }

// feasible scales an amount of work.
func feasible(amount int) int { return amount / int(subject.slowness) }

// inStore returns the path, from a user's home folder, of something in the subject's folder.
func inStore(path string) string { return "store/" + subject.name + "/" + path }

// adopt makes an engine the default of a store that has no template, and leaves no host.
func (w *world) adopt(e engineFacts) {
	if e.plant == nil {
		return
	}
	if w.user == nil {
		OK(w, e.plant(filepath.Join(w.home, e.name)))
	} else {
		// What is planted may be hard links, which must keep their owner.
		planted := Must(os.MkdirTemp(scratch, "planted-"))
		OK(w, e.plant(filepath.Join(planted, e.name)))
		OK(w, run("sh", "-ec", `mkdir -p "$1"; cp -a "$0/." "$1"; chown -hR "$2:$2" "$1"`, planted, w.home, fmt.Sprint(w.user.Uid)))
	}
	for _, setting := range e.settings {
		w.lull(words("config set " + setting)...)
	}
	w.lull("host", "stop")
}

// prepareTemplate has the subject pay for its first use once, for all worlds.
func prepareTemplate() (script string, err error) {
	if subject.plant == nil {
		return "", nil
	}
	for _, setting := range subject.settings {
		script += `"$0" config set ` + setting + "; "
	}
	// The records are put back, so that no world inherits this use.
	script += `"$0" host stop; cd "$LULL_HOME"; cp lull.db unused
		"$0" create first --isolated --start; "$0" rm --force first; "$0" host stop; mv unused lull.db`
	return script, subject.plant(filepath.Join(template, subject.name))
}

// sharePrepared gives a store what the template's engine has prepared. Nothing writes to those
// files, so they are hard links where they can be. Both ways keep holes and times.
func (w *world) sharePrepared() {
	folder := filepath.Join(w.home, subject.name)
	for _, name := range words(subject.prepared) {
		OK(w, os.MkdirAll(folder, 0o700))
		if from := filepath.Join(template, subject.name, name); run("cp", "-al", from, folder) != nil {
			OK(w, run("cp", "-a", "--remove-destination", from, folder))
		}
	}
}

func run(argv ...string) error {
	if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, output)
	}
	return nil
}

// programsPart returns a console without its kernel's lines.
func programsPart(console string) string {
	return regexp.MustCompile(subject.kernelLines).ReplaceAllString(console, "")
}

// sees checks the CPUs and the memory that a sandbox's programs are shown.
func (w *world) sees(name string, cpus, mib int) {
	w.Helper()
	var seenCPUs, seenMiB int
	Must(fmt.Sscan(w.sh(name, `nproc; free -m | awk '/^Mem/ {print $2}'`), &seenCPUs, &seenMiB))
	if seenCPUs != cpus || seenMiB < mib || seenMiB > mib+subject.spareMiB {
		w.Fatalf("%s sees %d CPUs and %d MiB, not %d and %d", name, seenCPUs, seenMiB, cpus, mib)
	}
}
