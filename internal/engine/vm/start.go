package vm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"time"

	"lull/internal/build"
	"lull/internal/durable"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/kit"
	"lull/internal/engine/vm/ram"
	"lull/internal/mirror"
	"lull/internal/units"
)

// A start is the saved memory of a kernel that has booted, and has seen no disk. Each boot of that
// size begins as a copy of it, and its init then gives it the time, randomness and its disks.

const (
	// errandPrefix begins the id of a machine that the engine runs for itself.
	errandPrefix = "errand_"
	consoleFile  = "console"
	// keptStarts is how many sizes stay booted.
	keptStarts = 8
)

// bootPatience is how long a kernel may take to boot. Only that shows whether KVM works.
var bootPatience = map[string]time.Duration{control.KVM: 15 * time.Second, control.TCG: 3 * time.Minute}

func (e *Engine) originOf(k kit.Kit, spec engine.Spec) keepers.Origin {
	return keepers.Origin{Build: e.Build.ID(), Kit: k.ID(), Accel: e.accel(), CPUs: spec.CPUs, MemoryMiB: spec.MemoryMiB}
}

func startPrefix(build, kit string) string { return build + "-" + kit + "-" }

func (e *Engine) startPath(o keepers.Origin) string {
	// A start that another CPU made might not run on this one.
	cpu := crc32.ChecksumIEEE([]byte(featuresUnder(o.Accel)))
	return e.Path(startsDir, fmt.Sprintf("%s%s-%x-%d-%d", startPrefix(o.Build, o.Kit), o.Accel, cpu, o.CPUs, o.MemoryMiB))
}

// errand calls run with a disk and a spec for a machine of the engine's own, and then frees the disk.
func (e *Engine) errand(ctx context.Context, run func(engine.Spec, disk) error) error {
	spec := engine.Spec{ID: errandPrefix + rand.Text(), Step: func(string) {}}
	defer func() { _ = e.RemoveDisk(context.WithoutCancel(ctx), spec.ID) }()
	if err := e.NewDisk(ctx, spec.ID, nil); err != nil {
		return err
	}
	d, err := e.readDisk(spec.ID)
	if err == nil {
		spec.Console, err = os.Create(d.path(consoleFile))
	}
	if err != nil {
		return err
	}
	defer control.CloseFiles(spec.Console)
	return run(spec, d)
}

func (e *Engine) ensureStart(ctx context.Context, origin keepers.Origin, progress func(string)) error {
	return e.ensure(ctx, e.startPath(origin), func() error {
		progress(fmt.Sprintf("boot a kernel for %d CPUs and %s", origin.CPUs, units.FormatBytes(int64(origin.MemoryMiB)<<20)))
		return e.errand(ctx, func(spec engine.Spec, d disk) error {
			m, err := e.bootKernel(ctx, spec, d, origin)
			if err != nil {
				return err
			}
			if err := errors.Join(m.Save(ctx), m.Kill(context.WithoutCancel(ctx)), os.Remove(d.path(control.InitrdFile))); err != nil {
				return err
			}
			if err := durable.Publish(d.dir, e.startPath(origin)); err != nil {
				return err
			}
			return e.sweepStarts()
		})
	})
}

// bootKernel returns a frozen machine that has empty disks.
func (e *Engine) bootKernel(ctx context.Context, spec engine.Spec, d disk, origin keepers.Origin) (*machine, error) {
	k, vm := kit.Kit(e.Path(kitsDir, origin.Kit)), &control.VM{Fresh: true, RAMMiB: ramMiB(origin.MemoryMiB)}
	err := errors.Join(ram.Create(d.path(control.RAMFile), int64(vm.RAMMiB)<<20),
		d.begin(control.RootDisk, k.Path(kit.Empty)), d.begin(control.StateDisk, k.Path(kit.Empty)),
		WriteInitrd(d.path(control.InitrdFile), e.Build.Program(build.Guest), k))
	if err != nil {
		return nil, err
	}
	patience := bootPatience[origin.Accel]
	limited, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the kernel did not boot in %v", patience))
	defer cancel()
	m, err := e.launch(limited, spec, d, origin, vm, nil)
	if err != nil && ctx.Err() == nil {
		err = withLastWords(err, d.path(consoleFile))
	}
	if origin.Accel == control.KVM && ctx.Err() == nil {
		err = e.noteKVM(err)
	}
	return m, err
}

// withLastWords adds the end of a console that nobody will see.
func withLastWords(err error, console string) error {
	all, _ := os.ReadFile(console)
	// What a kernel prints as it panics is about itself.
	text, _, _ := strings.Cut(string(all), "] Kernel panic")
	if lines := strings.Split(strings.TrimSpace(strings.TrimRight(text, "[ .0123456789")), "\n"); len(all) > 0 {
		return fmt.Errorf("%w; it last printed %.200q", err, lines[len(lines)-1])
	}
	return err
}

// fastStart returns a machine with a start's memory, in a file of its own.
func (e *Engine) fastStart(ctx context.Context, spec engine.Spec, d disk, origin keepers.Origin) (*machine, error) {
	start := disk{dir: e.startPath(origin)}
	if err := keepers.ReadJSON(start.path(keepers.ManifestFile), &start.diskManifest); err != nil {
		return nil, e.dropStart(start, err)
	}
	saved, files, err := e.openMemory(start)
	if err != nil {
		return nil, e.dropStart(start, err)
	}
	defer control.CloseFiles(files...)
	// sweepStarts goes by this.
	_ = os.Chtimes(start.dir, time.Time{}, time.Now())
	log, _ := os.ReadFile(start.path(consoleFile))
	_, _ = spec.Console.WriteAt(log, 0)
	if err := ram.Create(d.path(control.RAMFile), int64(saved.RAMMiB)<<20); err != nil {
		return nil, err
	}
	// QEMU starts meanwhile, and reads no page until the keeper has heard that they are there.
	filled, tell, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer control.CloseFiles(filled)
	copied := make(chan error, 1)
	go func() {
		defer control.CloseFiles(tell)
		err := (&mirror.File{From: start.path(control.RAMFile), To: d.path(control.RAMFile)}).Approach(ctx)
		if err == nil {
			_, err = tell.Write([]byte{1})
		}
		copied <- err
	}()
	m, err := e.launch(ctx, spec, d, origin, &control.VM{Fresh: true, Shared: spec.Workspace != "", RAMMiB: saved.RAMMiB}, append(files, filled))
	if copyErr := <-copied; err != nil {
		e.freeRAM(spec.ID)
		return nil, cmp.Or(copyErr, err)
	}
	return m, nil
}

var errBadStart = errors.New("the booted kernel that it starts from cannot be used")

// dropStart leaves a start that is damaged to be made again. Its error is no engine.Unrestorable,
// which would be about the sandbox's own memory.
func (e *Engine) dropStart(start disk, cause error) error {
	retired := e.Scratch()
	_, _ = os.Rename(start.dir, retired), os.RemoveAll(retired)
	return fmt.Errorf("%w: %s", errBadStart, cause.Error())
}

// sweepStarts keeps the starts of this build and kit that were used last.
func (e *Engine) sweepStarts() error {
	entries, err := os.ReadDir(e.Path(startsDir))
	k, _ := kit.Current(e.Path(kitsDir))
	used := map[string]int64{}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), startPrefix(e.Build.ID(), k.ID())) {
			used[entry.Name()], _ = writtenAt(e.Path(startsDir, entry.Name()))
		}
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(used[b.Name()], used[a.Name()]) })
	for i, entry := range entries {
		// One that was used just now may be about to be copied.
		if at := used[entry.Name()]; at == 0 || i >= keptStarts && time.Since(time.Unix(0, at)) > time.Minute {
			retired := e.Scratch()
			err = errors.Join(err, keepers.IgnoreMissing(os.Rename(e.Path(startsDir, entry.Name()), retired)), os.RemoveAll(retired))
		}
	}
	return err
}
