package gvisor

import (
	"context"
	"hash/crc32"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"lull/internal/durable"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
)

// directAbove is the size from which pages bypass the page cache. Cached, a large
// image would be charged to the sandbox, and would starve its own restore.
const directAbove = 32 << 20

type memoryManifest struct {
	keepers.Saved
	Files map[string]keepers.Summary `json:"files"`
	// PagesWritten is the modification time of the pages, in Unix nanoseconds. It is set if
	// they end with a checksum, which those of older builds do not.
	PagesWritten int64 `json:"pages_written,omitempty"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// summarize leaves out the checksum of the pages, since reading them would slow every wake.
func summarize(f *os.File) (keepers.Summary, error) {
	if filepath.Base(f.Name()) != control.PagesFile {
		return keepers.Summarize(f)
	}
	info, err := f.Stat()
	if err != nil {
		return keepers.Summary{}, err
	}
	return keepers.Summary{Size: info.Size()}, nil
}

// openMemoryFiles opens the files of control.MemoryFiles, in order.
func openMemoryFiles(dir string, flags int, pagesSize int64) (files []*os.File, err error) {
	for _, name := range control.MemoryFiles {
		f, err := os.OpenFile(filepath.Join(dir, name), flags, 0o600)
		if err != nil {
			control.CloseFiles(files...)
			return nil, err
		}
		if files = append(files, f); name == control.PagesFile && pagesSize > directAbove {
			// A file system without direct I/O refuses, and the cache serves.
			_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT)
		}
	}
	return files, nil
}

// Save implements engine.Machine.
func (m *machine) Save(ctx context.Context) (err error) {
	e := m.engine
	disk, err := e.readDisk(m.ID)
	if err != nil {
		return err
	}
	draft := e.Scratch()
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(draft)
		}
	}()
	if err := e.saveMemory(ctx, m.ID, m.Run, draft, disk.Generation); err != nil {
		return err
	}
	// Unless the disk is in a volume, it shares a file system with the draft, and this syncs both.
	if _, err = m.Call(ctx, control.OpSync); err == nil && disk.LimitMiB > 0 {
		err = durable.SyncAll(draft)
	}
	if err != nil {
		return err
	}
	return e.KeepMemory(m.ID, draft)
}

// saveMemory writes a frozen machine's memory to dir, for the disk of that generation. It syncs nothing.
func (e *Engine) saveMemory(ctx context.Context, id string, r keepers.Run, dir, generation string) error {
	status, _, err := e.Ask(ctx, id, control.OpStatus)
	if err != nil {
		return err
	}
	files, err := openMemoryFiles(dir, os.O_RDWR|os.O_CREATE|os.O_EXCL, status.MemoryBytes)
	if err != nil {
		return err
	}
	defer control.CloseFiles(files...)
	reply, _, err := e.Ask(ctx, id, control.OpSave, files...)
	if err != nil {
		return err
	}
	manifest := memoryManifest{Saved: r.Saved(plainFormat, reply.CPUFeatures, generation), Files: map[string]keepers.Summary{}}
	for i, name := range control.MemoryFiles {
		if manifest.Files[name], err = summarize(files[i]); err != nil {
			return err
		}
	}
	if manifest.PagesWritten, err = summedAt(filepath.Join(dir, control.PagesFile)); err != nil {
		return err
	}
	return keepers.WriteJSON(filepath.Join(dir, keepers.ManifestFile), manifest)
}

// summedAt returns when pages were written, or 0 if they do not end with a checksum.
func summedAt(pages string) (int64, error) {
	f, err := os.Open(pages)
	if err != nil {
		return 0, err
	}
	defer control.CloseFiles(f)
	info, err := f.Stat()
	if err != nil || info.Size() < control.TrailerSize {
		return 0, err
	}
	last, size := make([]byte, control.TrailerSize), info.Size()-control.TrailerSize
	if _, err := f.ReadAt(last, size); err != nil || !control.IsTrailer(last, size) {
		return 0, err
	}
	return info.ModTime().UnixNano(), nil
}
