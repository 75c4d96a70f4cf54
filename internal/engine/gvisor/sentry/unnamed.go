package sentry

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/atomicbitops"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/gofer"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"lull/internal/engine/control"
)

// A guest may hold a file that has lost its name. gVisor can save one that the
// guest itself deleted, if it is a regular file or a folder. This file covers
// the other cases, in which gVisor would refuse the whole save.

// dentry is one of the private dentries of gVisor's gofer file system.
type dentry struct{ reflect.Value }

func asDentry(d *vfs.Dentry) (dentry, bool) {
	v := reflect.ValueOf(d.Impl())
	return dentry{v}, v.Type().Elem().PkgPath() == reflect.TypeFor[gofer.FilesystemType]().PkgPath()
}

func (d dentry) destroyed() bool {
	return private(d.Value, "refs").Addr().Interface().(*atomicbitops.Int64).Load() == -1
}

func (d dentry) vfs() *vfs.Dentry { return private(d.Value, "vfsd").Addr().Interface().(*vfs.Dentry) }

func (d dentry) deleted() *atomicbitops.Uint32 {
	return private(d.Value, "deleted").Addr().Interface().(*atomicbitops.Uint32)
}

func (d dentry) fileType() uint32 {
	return private(d.Value, "inode", "mode").Addr().Interface().(*atomicbitops.Uint32).Load() & linux.S_IFMT
}

func (d dentry) size() uint64 {
	return private(d.Value, "inode", "size").Addr().Interface().(*atomicbitops.Uint64).Load()
}

func (d dentry) setDead(dead bool) { private(d.Value, "vfsd", "dead").SetBool(dead) }

// prepareUnnamedFiles readies a paused kernel for a save. The caller calls
// buryPipes after the save, and after restoring it.
func prepareUnnamedFiles(k *kernel.Kernel, memoryLimit uint64) error {
	var bytes uint64
	for _, fs := range k.VFS().GetFilesystems() {
		if fs.FilesystemType().Name() == gofer.Name {
			for e := private(reflect.ValueOf(fs.Impl()), "syncableDentries", "head"); !e.IsNil(); e = private(e, "dentryEntry", "next") {
				if d := (dentry{private(e, "d")}); d.vfs().IsDead() {
					// The host removed or replaced it: save it like one the guest deleted.
					d.deleted().Store(1)
					if d.fileType() == linux.S_IFREG {
						bytes += d.size()
					}
				}
			}
		}
		fs.DecRef(k.SupervisorContext())
	}
	// gVisor reads such files whole and copies them as it encodes. Past the limit
	// the host would kill the sandbox.
	const copies = 3
	if used, err := k.MemoryFile().TotalUsage(); err == nil && bytes > 0 && used+copies*bytes > memoryLimit+control.HeadroomMiB<<20/2 {
		return fmt.Errorf("its programs hold %d MiB of deleted files open, too much to save within its memory limit; close them or raise the limit", bytes>>20)
	}
	for _, file := range openFiles(k) {
		if d, ok := unlinkedPipe(file); ok {
			d.setDead(false)
		} else if inotify, ok := file.Impl().(*vfs.Inotify); ok {
			endOrphanedWatches(k, inotify)
		}
	}
	return nil
}

// buryPipes undoes what let unlinked named pipes through a save.
func buryPipes(k *kernel.Kernel) {
	for _, file := range openFiles(k) {
		if d, ok := unlinkedPipe(file); ok {
			d.setDead(true)
		}
	}
}

func unlinkedPipe(file *vfs.FileDescription) (dentry, bool) {
	d, ok := asDentry(file.Dentry())
	return d, ok && d.deleted().Load() != 0 && d.fileType() == linux.S_IFIFO
}

// endOrphanedWatches tells a watcher that what the host removed is deleted. gVisor
// has let go of such a file, and yet left the watch pointing at it.
func endOrphanedWatches(k *kernel.Kernel, inotify *vfs.Inotify) {
	watches := private(reflect.ValueOf(inotify), "watches").Interface().(map[int32]*vfs.Watch)
	for _, watch := range slices.Collect(maps.Values(watches)) {
		target := private(reflect.ValueOf(watch), "target").Interface().(*vfs.Dentry)
		if d, ok := asDentry(target); ok && d.destroyed() {
			target.Watches().HandleDeletion(k.SupervisorContext())
		}
	}
}

// openFiles returns what the processes of a paused kernel have open.
func openFiles(k *kernel.Kernel) (files []*vfs.FileDescription) {
	tables := map[*kernel.FDTable]bool{}
	for _, task := range k.TaskSet().Root.Tasks() {
		task.WithMuLocked(func(t *kernel.Task) { tables[t.FDTable()] = true })
	}
	delete(tables, nil)
	for table := range tables {
		table.ForEach(k.SupervisorContext(), func(_ int32, file *vfs.FileDescription, _ kernel.FDFlags) bool {
			files = append(files, file)
			return true
		})
	}
	return files
}
