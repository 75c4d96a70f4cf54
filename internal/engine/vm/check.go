package vm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/engine/vm/kit"
	"lull/internal/engine/vm/ram"
)

// openMemory returns a sandbox's saved memory, checked against its manifest and this machine.
// Its pages are read only if their time shows that something has written to them.
func (e *Engine) openMemory(d disk) (m memoryManifest, files []*os.File, err error) {
	dir := d.path(keepers.MemoryDir)
	if err = keepers.ReadJSON(filepath.Join(dir, keepers.ManifestFile), &m); err == nil {
		err = e.CheckFit(m.Saved, format, d.Generation)
	}
	if err == nil {
		_, err = os.Stat(e.Path(kitsDir, m.Kit, kit.Tools))
	}
	if err == nil {
		files, err = openMemoryFiles(dir, os.O_RDONLY)
	}
	for i, f := range files {
		if found, readErr := keepers.Summarize(f); err == nil && (readErr != nil || found != m.Files[control.VMFiles[i]]) {
			err = cmp.Or(readErr, keepers.Damaged(f.Name()))
		}
	}
	var written int64
	if err == nil {
		written, err = writtenAt(d.path(control.RAMFile))
	}
	if err == nil && written != m.RAMWritten {
		err = verifyRAM(context.Background(), d, m)
	}
	if err != nil {
		control.CloseFiles(files...)
		return m, nil, keepers.Lasting(err)
	}
	return m, files, nil
}

func verifyRAM(ctx context.Context, d disk, m memoryManifest) error {
	file, err := ram.Open(d.path(control.RAMFile), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer control.CloseFiles(file.File)
	if file.Size != int64(m.RAMMiB)<<20 {
		return keepers.Damaged(file.Name())
	}
	if whole, err := file.Verify(ctx); whole || err != nil {
		return err
	}
	return keepers.Damaged(file.Name())
}

func (e *Engine) inspect(id string, use func(disk, memoryManifest) error) error {
	return e.Inspect(id, func() error {
		d, err := e.readDisk(id)
		if err != nil {
			return err
		}
		m, files, err := e.openMemory(d)
		if control.CloseFiles(files...); err != nil {
			return err
		}
		return use(d, m)
	})
}

// CheckMemory implements engine.Engine.
func (e *Engine) CheckMemory(id string) error {
	return e.inspect(id, func(disk, memoryManifest) error { return nil })
}

// VerifyMemory implements engine.Engine.
func (e *Engine) VerifyMemory(ctx context.Context, id string) (bytes int64, summed bool, err error) {
	err = e.inspect(id, func(d disk, m memoryManifest) error {
		bytes = allocated(d.path(control.RAMFile))
		err := verifyRAM(ctx, d, m)
		if errors.As(err, new(engine.Unrestorable)) {
			// A new time has any later restore read the pages, and refuse them too.
			_ = os.Chtimes(d.path(control.RAMFile), time.Time{}, time.Now())
		}
		return err
	})
	return bytes, true, err
}
