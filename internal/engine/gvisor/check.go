package gvisor

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/cpuid"

	"lull/internal/build"
	"lull/internal/engine"
	"lull/internal/engine/control"
)

// The checks of saved memory.

func unrestorable(format string, args ...any) error {
	return engine.Unrestorable{Reason: fmt.Sprintf(format, args...)}
}

func damaged(path string) error { return unrestorable("%s %v", path, errDamaged) }

// lasting tells a file that is missing or damaged from one that cannot be read just now.
func lasting(err error) error {
	if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		return unrestorable("%s is missing", missing.Path)
	} else if errors.Is(err, errDamaged) {
		return unrestorable("%v", err)
	}
	return err
}

// openMemory returns a sandbox's saved memory, checked against its manifest and this machine.
// Its pages are read only if their time shows that something has written to them.
func (e *Engine) openMemory(disk disk) (m memoryManifest, files []*os.File, err error) {
	dir := e.path(disk.dir, memoryDir)
	if err = readJSON(filepath.Join(dir, manifestFile), &m); err == nil {
		err = e.checkFit(m, disk)
	}
	if err == nil {
		files, err = openMemoryFiles(dir, os.O_RDONLY, m.Files[control.PagesFile].Size)
	}
	for _, f := range files {
		if err == nil {
			err = e.checkFile(m, f)
		}
	}
	if err != nil {
		control.CloseFiles(files...)
		return m, nil, lasting(err)
	}
	return m, files, nil
}

func (e *Engine) checkFit(m memoryManifest, disk disk) error {
	switch {
	case m.Format > format:
		return unrestorable("a newer Lull saved it")
	case m.Generation != disk.Generation:
		return unrestorable("it was saved with another disk")
	case m.Arch != runtime.GOARCH:
		return unrestorable("it was saved on %s", m.Arch)
	}
	var missing []string
	for name := range strings.SplitSeq(m.CPUFeatures, ",") {
		// Another build's gVisor may have other names, and checks for itself.
		if has, known := hostFeatures()[name]; !has && (known || m.Build == e.build.ID() && name != "") {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return unrestorable("it was saved on a CPU with features that this one lacks: %s", strings.Join(missing, ", "))
	}
	for _, program := range []string{build.Keeper, build.Sentry, build.Guest} {
		if _, err := os.Stat(e.build.Sibling(m.Build).Program(program)); err != nil {
			return err
		}
	}
	return nil
}

// hostFeatures says, of each CPU feature that gVisor knows, whether a saved guest may have had it.
var hostFeatures = sync.OnceValue(func() map[string]bool {
	cpuid.Initialize()
	has := map[string]bool{}
	for _, f := range cpuid.AllFeatures() {
		// No guest can use these two, and gVisor overlooks them.
		has[f.String()] = cpuid.HostFeatureSet().HasFeature(f) || slices.Contains([]string{"vmx", "svm"}, f.String())
	}
	return has
})

func (e *Engine) checkFile(m memoryManifest, f *os.File) error {
	name := filepath.Base(f.Name())
	if found, err := summarize(f); err != nil {
		return err
	} else if found != m.Files[name] {
		return damaged(f.Name())
	}
	if name != control.PagesFile || m.PagesWritten == 0 {
		return nil
	}
	info, err := f.Stat()
	if err != nil || info.ModTime().UnixNano() == m.PagesWritten {
		return err
	}
	whole, known := e.verdicts.of(info)
	if !known {
		if whole, err = readPages(context.Background(), f, m); err != nil {
			return err
		}
		e.verdicts.set(info, whole)
	}
	if !whole {
		return damaged(f.Name())
	}
	return nil
}

// readPages reads all the pages, and reports whether they match the checksum that m says they have.
func readPages(ctx context.Context, f *os.File, m memoryManifest) (whole bool, err error) {
	// Direct I/O needs aligned memory.
	buffer, err := unix.Mmap(-1, 0, 4<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false, os.NewSyscallError("mmap", err)
	}
	defer func() { _ = unix.Munmap(buffer) }()
	size, crc := m.Files[control.PagesFile].Size, uint32(0)
	if m.PagesWritten != 0 {
		size -= control.TrailerSize
	}
	for offset := int64(0); offset < size; offset += int64(len(buffer)) {
		part := buffer[:min(int64(len(buffer)), size-offset)]
		if _, err := f.ReadAt(part, offset); err != nil || ctx.Err() != nil {
			return false, errors.Join(err, context.Cause(ctx))
		}
		crc = crc32.Update(crc, castagnoli, part)
	}
	if m.PagesWritten == 0 {
		return true, nil
	}
	trailer := buffer[:control.TrailerSize]
	if _, err := f.ReadAt(trailer, size); err != nil {
		return false, err
	}
	return slices.Equal(trailer, control.Trailer(size, crc)), nil
}

// verdicts remembers whether pages that were read were whole, until their file changes.
type verdicts struct {
	mu    sync.Mutex
	whole map[fileVersion]bool
}

type fileVersion struct {
	device, inode uint64
	changed       syscall.Timespec
}

func versionOf(info fs.FileInfo) fileVersion {
	stat := info.Sys().(*syscall.Stat_t)
	return fileVersion{stat.Dev, stat.Ino, stat.Ctim}
}

func (v *verdicts) of(info fs.FileInfo) (whole, known bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	whole, known = v.whole[versionOf(info)]
	return whole, known
}

func (v *verdicts) set(info fs.FileInfo, whole bool) {
	const most = 4096
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.whole == nil || len(v.whole) >= most {
		v.whole = map[fileVersion]bool{}
	}
	v.whole[versionOf(info)] = whole
}

// inspect checks saved memory, and then has use look at its pages. The memory may be retired or
// replaced meanwhile, and is not then called damaged.
func (e *Engine) inspect(id string, use func(m memoryManifest, pages *os.File) error) error {
	folder := e.path(disksDir, id, memoryDir)
	before, err := os.Open(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return engine.ErrNoMemory
	} else if err != nil {
		return err
	}
	defer control.CloseFiles(before)
	disk, err := e.readDisk(id)
	if err == nil {
		var m memoryManifest
		var files []*os.File
		if m, files, err = e.openMemory(disk); err == nil {
			defer control.CloseFiles(files...)
			err = use(m, files[slices.Index(control.MemoryFiles, control.PagesFile)])
		}
	}
	was, _ := before.Stat()
	if is, _ := os.Stat(folder); err != nil && !os.SameFile(was, is) {
		return engine.ErrNoMemory
	}
	return err
}

// CheckMemory implements engine.Engine.
func (e *Engine) CheckMemory(id string) error {
	return e.inspect(id, func(memoryManifest, *os.File) error { return nil })
}

// VerifyMemory implements engine.Engine.
func (e *Engine) VerifyMemory(ctx context.Context, id string) (bytes int64, summed bool, err error) {
	err = e.inspect(id, func(m memoryManifest, pages *os.File) error {
		bytes, summed = m.Files[control.PagesFile].Size, m.PagesWritten != 0
		if whole, err := readPages(ctx, pages, m); whole || err != nil {
			return err
		}
		// A new time has any later restore read the pages, and refuse them too.
		_ = os.Chtimes(pages.Name(), time.Time{}, time.Now())
		return damaged(pages.Name())
	})
	return bytes, summed, err
}
