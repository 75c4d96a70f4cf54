package sentry

import (
	"reflect"
	"slices"
	"sort"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/kernel/pipe"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/mm"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
)

// program is the processes that share one address space, which is nearly always one.
type program struct {
	processes []*kernel.ThreadGroup
	thread    *kernel.Task
	bytes     int64
}

// greediest chooses as Linux does: by the memory held, with each point of
// oom_score_adj worth a thousandth of the limit. It never chooses PID 1.
func (l *limiter) greediest() (worst program, found bool) {
	touched, highest := touchedPages(l.kernel.MemoryFile().FD()), int64(0)
	for space, p := range l.programs() {
		if slices.Contains(p.processes, l.kernel.GlobalInit()) {
			continue
		}
		own, shared := mappedBytes(space, l.kernel.MemoryFile(), touched)
		// A file that is both open and mapped must not count twice.
		p.bytes = own + max(shared, openBytes(l.kernel.SupervisorContext(), p.thread, touched))
		if score := p.bytes + int64(p.thread.OOMScoreAdj())*(l.limit/1000); !found || score > highest {
			worst, highest, found = p, score, true
		}
	}
	return worst, found
}

func (l *limiter) programs() map[*mm.MemoryManager]program {
	all := map[*mm.MemoryManager]program{}
	for _, t := range l.kernel.TaskSet().Root.Tasks() {
		var space *mm.MemoryManager
		if t.WithMuLocked(func(t *kernel.Task) { space = t.MemoryManager() }); space == nil || isEnding(t) {
			continue
		}
		if p := all[space]; !slices.Contains(p.processes, t.ThreadGroup()) {
			all[space] = program{processes: append(p.processes, t.ThreadGroup()), thread: t}
		}
	}
	return all
}

// extents are the parts of a file that take room, in order.
type extents []memmap.FileRange

func touchedPages(fd int) (all extents) {
	for end := int64(0); ; {
		start, err := unix.Seek(fd, end, unix.SEEK_DATA)
		if err == nil {
			end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
		}
		if err != nil {
			return all
		}
		all = append(all, memmap.FileRange{Start: uint64(start), End: uint64(end)})
	}
}

func (all extents) within(start, length uint64) (bytes int64) {
	r := memmap.FileRange{Start: start, End: start + length}
	for i := sort.Search(len(all), func(i int) bool { return all[i].End > r.Start }); i < len(all) && all[i].Start < r.End; i++ {
		bytes += int64(all[i].Intersect(r).Length())
	}
	return bytes
}

type readLocker interface {
	RLock()
	RUnlock()
}

// mappedBytes returns how much of memory an address space has touched. gVisor's own figure
// would count 2 MiB for each page, and mapped files whole.
func mappedBytes(space *mm.MemoryManager, memory memmap.File, touched extents) (own, shared int64) {
	lock := private(reflect.ValueOf(space), "activeMu").Addr().Interface().(readLocker)
	lock.RLock()
	defer lock.RUnlock()
	eachSegment(private(reflect.ValueOf(space), "pmas", "root"), func(length uint64, pma reflect.Value) {
		if private(pma, "file").Interface() != memory {
			return
		}
		if bytes := touched.within(private(pma, "off").Uint(), length); private(pma, "private").Bool() {
			own += bytes
		} else {
			shared += bytes
		}
	})
	return own, shared
}

// openBytes returns the room taken by the pipes and the files in memory that a thread has open to write.
func openBytes(ctx context.Context, t *kernel.Task, touched extents) (bytes int64) {
	var table *kernel.FDTable
	if t.WithMuLocked(func(t *kernel.Task) { table = t.FDTable() }); table == nil {
		return 0
	}
	files := map[*vfs.Dentry]reflect.Value{}
	table.ForEach(ctx, func(_ int32, file *vfs.FileDescription, _ kernel.FDFlags) bool {
		if !file.IsWritable() {
			return true
		}
		if end, ok := file.Impl().(*pipe.VFSPipeFD); ok {
			bytes += int64(private(reflect.ValueOf(end), "pipe", "buf").Len())
		} else if inMemory(file) {
			files[file.Dentry()] = private(reflect.ValueOf(file.Dentry().Impl()), "inode", "impl").Elem()
		}
		return true
	})
	for _, file := range files {
		lock := private(file, "dataMu").Addr().Interface().(readLocker)
		lock.RLock()
		eachSegment(private(file, "data", "root"), func(length uint64, offset reflect.Value) { bytes += touched.within(offset.Uint(), length) })
		lock.RUnlock()
	}
	return bytes
}

// eachSegment visits what is under a node of one of gVisor's sets of ranges, in no order.
func eachSegment(node reflect.Value, visit func(length uint64, value reflect.Value)) {
	count, keys, values := int(private(node, "nrSegments").Int()), private(node, "keys"), private(node, "values")
	for i := range count {
		visit(private(keys.Index(i), "End").Uint()-private(keys.Index(i), "Start").Uint(), values.Index(i))
	}
	if private(node, "hasChildren").Bool() {
		for i := range count + 1 {
			eachSegment(private(node, "children").Index(i), visit)
		}
	}
}

// inMemory reports whether file is a regular one in a tmpfs, or a memfd.
func inMemory(file *vfs.FileDescription) bool {
	kind := reflect.TypeOf(file.Impl()).Elem()
	return kind.Name() == "regularFileFD" && kind.PkgPath() == reflect.TypeFor[tmpfs.FilesystemType]().PkgPath()
}
