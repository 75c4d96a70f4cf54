package gvisor

import (
	"context"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
)

// The checks of saved memory.

// openMemory returns a sandbox's saved memory, checked against its manifest and this machine.
// Its pages are read only if their time shows that something has written to them.
func (e *Engine) openMemory(disk disk) (m memoryManifest, files []*os.File, err error) {
	dir := e.Path(disk.dir, keepers.MemoryDir)
	if err = keepers.ReadJSON(filepath.Join(dir, keepers.ManifestFile), &m); err == nil {
		err = e.CheckFit(m.Saved, format, disk.Generation)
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
		return m, nil, keepers.Lasting(err)
	}
	return m, files, nil
}

func (e *Engine) checkFile(m memoryManifest, f *os.File) error {
	name := filepath.Base(f.Name())
	if found, err := summarize(f); err != nil {
		return err
	} else if found != m.Files[name] {
		return keepers.Damaged(f.Name())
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
		return keepers.Damaged(f.Name())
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

// inspect checks saved memory, and then has use look at its pages.
func (e *Engine) inspect(id string, use func(m memoryManifest, pages *os.File) error) error {
	return e.Inspect(id, func() error {
		disk, err := e.readDisk(id)
		if err != nil {
			return err
		}
		m, files, err := e.openMemory(disk)
		if err != nil {
			return err
		}
		defer control.CloseFiles(files...)
		return use(m, files[slices.Index(control.MemoryFiles, control.PagesFile)])
	})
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
		return keepers.Damaged(pages.Name())
	})
	return bytes, summed, err
}
