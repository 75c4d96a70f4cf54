package vm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"lull/internal/durable"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/kit"
)

// Marks in a disk's folder.
const (
	// inUseFile is there from a launch until Kill, so one that a boot finds tells of a crash.
	inUseFile = "in-use"
	// uncheckedFile takes its place until the guest has checked the disks.
	uncheckedFile = "unchecked"
)

type diskManifest struct {
	Format int `json:"format"`
	// Generation is new whenever the disks are replaced. Saved memory names it.
	Generation string   `json:"generation"`
	Layers     []string `json:"layers"` // the lowest first
	LimitMiB   int      `json:"limit_mib,omitempty"`
}

func newManifest(layers []string, limitMiB int) diskManifest {
	return diskManifest{Format: format, Generation: rand.Text(), Layers: layers, LimitMiB: limitMiB}
}

// disk is a sandbox's folder. Each of its two disks is blank until its first boot, and from then
// on has a qcow2 file and a hard link to the very base that this was made over.
type disk struct {
	dir string
	diskManifest
}

var bothDisks = []string{control.RootDisk, control.StateDisk}

func (d disk) path(names ...string) string {
	return filepath.Join(append([]string{d.dir}, names...)...)
}
func (d disk) changes(name string) string { return d.path(name + control.DiskSuffix) }
func (d disk) base(name string) string    { return d.path(name + control.BaseSuffix) }
func (d disk) has(name string) bool       { return d.dir != "" && exists(d.changes(name)) }

// crashed reports whether a disk that has no machine is to be checked.
func (d disk) crashed() bool {
	return exists(d.path(uncheckedFile)) || exists(d.path(inUseFile)) && !exists(d.path(keepers.MemoryDir))
}

func (e *Engine) readDisk(id string) (d disk, err error) {
	d.dir = e.Path(keepers.DisksDir, id)
	if err := keepers.ReadJSON(d.path(keepers.ManifestFile), &d.diskManifest); err != nil {
		return d, fmt.Errorf("read the sandbox's disk: %w", err)
	}
	if d.Format > format {
		return d, errors.New("a newer Lull made the sandbox's disk")
	}
	return d, nil
}

// Disk implements engine.Engine.
func (e *Engine) Disk(id string) (engine.Disk, error) {
	d, err := e.readDisk(id)
	return engine.Disk{Generation: d.Generation, LimitMiB: d.LimitMiB}, err
}

// NewDisk implements engine.Engine.
func (e *Engine) NewDisk(ctx context.Context, id string, layers []string) error {
	draft := e.Scratch()
	err := os.Mkdir(draft, 0o700)
	if err == nil {
		err = keepers.WriteSynced(filepath.Join(draft, keepers.ManifestFile), newManifest(layers, 0))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	return e.Install(ctx, draft, id)
}

// ensureDisks gives each disk that is blank its files.
func (e *Engine) ensureDisks(ctx context.Context, k kit.Kit, d disk, progress func(string)) error {
	var both errgroup.Group
	if !d.has(control.RootDisk) {
		both.Go(func() error {
			return e.withBase(ctx, k, d.Layers, progress, func(base string) error { return d.begin(control.RootDisk, base) })
		})
	}
	if !d.has(control.StateDisk) {
		both.Go(func() error { return d.begin(control.StateDisk, k.Path(kit.Empty)) })
	}
	return both.Wait()
}

// begin makes a disk that has no changes over base. No guest has it until its folder is synced.
func (d disk) begin(name, base string) error {
	draft := d.changes(name) + ".draft"
	_, _ = os.Remove(d.base(name)), os.Remove(draft)
	if err := os.Link(base, d.base(name)); err != nil {
		return err
	}
	// Syncing the folder first keeps the changes from ever being found without their base.
	if err := errors.Join(writeQcow2(draft, kit.DiskBytes), durable.SyncDir(d.dir)); err != nil {
		return err
	}
	return os.Rename(draft, d.changes(name))
}

// DiskUsage implements engine.Engine.
func (e *Engine) DiskUsage(_ context.Context, ids []string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for _, id := range ids {
		d := disk{dir: e.Path(keepers.DisksDir, id)}
		sizes[id] = allocated(d.changes(control.RootDisk), d.changes(control.StateDisk), d.path(control.RAMFile),
			d.path(keepers.MemoryDir, control.DevicesFile), d.path(keepers.MemoryDir, control.HeldFile))
	}
	return sizes, nil
}

// allocated returns the room that files take. A missing one takes none.
func allocated(paths ...string) (bytes int64) {
	for _, path := range paths {
		var st unix.Stat_t
		if unix.Stat(path, &st) == nil {
			bytes += st.Blocks * 512
		}
	}
	return bytes
}

// bound has the guest keep to the disks' limit. Its root can undo that, so the host also bounds
// each file, loosely: changes to the image's own files, the journal and part-used clusters all take room there.
func (d disk) bound(vm *control.VM) (err error) {
	if vm.LimitMiB = d.LimitMiB; d.LimitMiB == 0 {
		return nil
	}
	const slack = 256 << 20
	vm.MaxFileBytes = 2*int64(d.LimitMiB)<<20 + allocated(d.base(control.RootDisk))
	for _, name := range bothDisks {
		// A limit may have been lowered since.
		if info, err := os.Stat(d.changes(name)); err == nil {
			vm.MaxFileBytes = max(vm.MaxFileBytes, info.Size())
		}
	}
	vm.MaxFileBytes += slack
	if vm.RootFree, err = kit.FreeBlocks(d.base(control.RootDisk)); err == nil {
		vm.StateFree, err = kit.FreeBlocks(d.base(control.StateDisk))
	}
	return err
}
