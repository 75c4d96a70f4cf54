package vm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lull/internal/durable"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/ram"
)

// memoryManifest describes a saved memory. Its pages are in the disk's RAM file, which counts
// only for as long as this is there.
type memoryManifest struct {
	keepers.Saved
	Files  map[string]keepers.Summary `json:"files"`
	RAMMiB int                        `json:"ram_mib"`
	// RAMWritten is the modification time of the RAM file, in Unix nanoseconds.
	RAMWritten int64 `json:"ram_written"`
	// Fresh says that the guest had not yet mounted its disks.
	Fresh bool `json:"fresh,omitempty"`
}

// Save implements engine.Machine.
func (m *machine) Save(ctx context.Context) (err error) {
	e := m.engine
	if e.HasMemory(m.ID) {
		// It has not run since.
		return nil
	}
	d, err := e.readDisk(m.ID)
	if err != nil {
		return err
	}
	draft := e.Scratch()
	defer func() { _ = os.RemoveAll(draft) }()
	if _, err := m.Call(ctx, control.OpSync); err != nil {
		return err
	}
	manifest, err := e.saveMemory(ctx, m.ID, d, draft)
	if err == nil {
		err = keepers.WriteJSON(filepath.Join(draft, keepers.ManifestFile), manifest)
	}
	if err == nil {
		// QEMU has synced the disks already, unless it failed to.
		err = syncAll(append(memoryPaths(draft), draft, d.path(control.RAMFile), d.changes(control.RootDisk), d.changes(control.StateDisk))...)
	}
	if err != nil {
		return err
	}
	return e.KeepMemory(m.ID, draft)
}

func memoryPaths(dir string) (paths []string) {
	for _, name := range append([]string{keepers.ManifestFile}, control.VMFiles...) {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// syncAll syncs files together, so that they can share a commit of the journal.
func syncAll(paths ...string) error {
	var all errgroup.Group
	for _, path := range paths {
		all.Go(func() error { return durable.SyncDir(path) })
	}
	return all.Wait()
}

// saveMemory brings d's RAM file, which is a settled machine's or a copy of it, up to date. It writes
// the rest of the machine's state to the new folder dir. It syncs nothing.
func (e *Engine) saveMemory(ctx context.Context, id string, d disk, dir string) (m memoryManifest, err error) {
	r, err := e.RunOf(id)
	if err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if err != nil {
		return m, err
	}
	files, err := openMemoryFiles(dir, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return m, err
	}
	defer control.CloseFiles(files...)
	reply, passed, err := e.Ask(ctx, id, control.OpSave, files...)
	defer control.CloseFiles(passed...)
	if err != nil {
		return m, err
	} else if len(passed) != 2 {
		return m, errors.New("the keeper gave no memory")
	}
	file, err := ram.Open(d.path(control.RAMFile), os.O_RDWR)
	if err != nil {
		return m, err
	}
	defer control.CloseFiles(file.File)
	if err := file.Update(ctx, ram.Mapping{Pagemap: passed[0], Memory: passed[1], Address: reply.RAMAddress}); err != nil {
		return m, err
	}
	m = memoryManifest{Saved: r.Saved(format, featuresUnder(r.Accel), d.Generation), Files: map[string]keepers.Summary{}, RAMMiB: int(file.Size >> 20), Fresh: reply.Fresh}
	for i, name := range control.VMFiles {
		if m.Files[name], err = keepers.Summarize(files[i]); err != nil {
			return m, err
		}
	}
	m.RAMWritten, err = writtenAt(file.Name())
	return m, err
}

func writtenAt(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.ModTime().UnixNano(), nil
}

// featuresUnder lists those of this CPU that a guest may rely on. An emulated one is the kit's own.
func featuresUnder(accel string) string {
	var names []string
	for name, has := range keepers.CPUFeatures() {
		if has && accel == control.KVM {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}

func openMemoryFiles(dir string, flags int) (files []*os.File, err error) {
	for _, name := range control.VMFiles {
		f, err := os.OpenFile(filepath.Join(dir, name), flags, 0o600)
		if err != nil {
			control.CloseFiles(files...)
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

// DropMemory implements engine.Engine.
func (e *Engine) DropMemory(id string) error {
	err := e.Site.DropMemory(id)
	if err == nil {
		e.freeRAM(id)
	}
	return err
}

// freeRAM removes a RAM file that belongs to neither a machine nor a saved memory.
func (e *Engine) freeRAM(id string) {
	retired := e.Scratch()
	if e.KeeperPID(id) == 0 && !exists(e.Path(keepers.DisksDir, id, keepers.MemoryDir)) && os.Rename(e.Path(keepers.DisksDir, id, control.RAMFile), retired) == nil {
		// Freeing the blocks is slow, and nothing waits for it.
		go func() { _ = os.Remove(retired) }()
	}
}
