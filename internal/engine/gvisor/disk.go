package gvisor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"lull/internal/build"
	"lull/internal/durable"
	"lull/internal/engine/gvisor/control"
	"lull/internal/engine/gvisor/disktool"
)

// What a sandbox's folder holds, beside its keeper's lock and socket.
const (
	manifestFile = "manifest.json"
	upperDir     = "upper"
	workDir      = "work"
	memoryDir    = "memory"
)

// diskManifest describes a root disk.
type diskManifest struct {
	Format int `json:"format"`
	// Generation is new whenever the writable layer is replaced. Saved memory names it.
	Generation string   `json:"generation"`
	Layers     []string `json:"layers"` // the lowest first
}

func (e *Engine) readDisk(id string) (m diskManifest, err error) {
	if err := readJSON(e.path(disksDir, id, manifestFile), &m); err != nil {
		return m, fmt.Errorf("read the sandbox's disk: %w", err)
	}
	if m.Format > format {
		return m, errors.New("a newer Lull made the sandbox's disk")
	}
	return m, nil
}

// scratch returns an unused path that Tidy will clear.
func (e *Engine) scratch() string { return e.path(trashDir, rand.Text()) }

// mkdirShared makes the top of a tree that every user of a guest can enter.
func mkdirShared(path string) error { return errors.Join(os.Mkdir(path, 0o755), os.Chmod(path, 0o755)) }

// AddLayer implements engine.Engine.
func (e *Engine) AddLayer(ctx context.Context, layer string, tar io.Reader) (err error) {
	draft := e.scratch()
	if err := mkdirShared(draft); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = e.remove(context.WithoutCancel(ctx), draft)
		}
	}()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(w, tar)
		copied <- err
		_ = w.Close()
	}()
	err = e.tool(ctx, disktool.Unpack, child{stdin: r}, draft)
	_ = r.Close()
	select {
	case sourceErr := <-copied:
		// A source that fails between two entries looks like a whole tar.
		if sourceErr != nil && !errors.Is(sourceErr, syscall.EPIPE) {
			return sourceErr
		}
	default:
	}
	if err != nil {
		return fmt.Errorf("unpack the image: %w", err)
	}
	return durable.Publish(draft, e.path(layersDir, layer))
}

// NewDisk implements engine.Engine.
func (e *Engine) NewDisk(ctx context.Context, id string, layers []string) error {
	draft := e.scratch()
	err := os.Mkdir(draft, 0o700)
	if err == nil {
		err = errors.Join(mkdirShared(filepath.Join(draft, upperDir)), os.Mkdir(filepath.Join(draft, workDir), 0o700),
			writeSynced(filepath.Join(draft, manifestFile), diskManifest{Format: format, Generation: rand.Text(), Layers: layers}))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	replaced, err := durable.Swap(draft, e.path(disksDir, id))
	if replaced || err != nil {
		err = errors.Join(err, e.remove(ctx, draft))
	}
	return err
}

func writeSynced(path string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}

// RemoveDisk implements engine.Engine. It needs no free space.
func (e *Engine) RemoveDisk(ctx context.Context, id string) error {
	if _, err := os.Lstat(e.path(disksDir, id)); err != nil {
		return ignoreMissing(err)
	}
	return e.remove(ctx, e.path(disksDir, id))
}

// DiskUsage implements engine.Engine.
func (e *Engine) DiskUsage(ctx context.Context, ids []string) (map[string]int64, error) {
	paths := make([]string, len(ids))
	for i, id := range ids {
		paths[i] = filepath.Join(disksDir, id)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer control.CloseFiles(r)
	done := make(chan error, 1)
	go func() {
		done <- e.tool(ctx, disktool.Measure, child{stdout: w}, paths...)
		_ = w.Close()
	}()
	var byPath map[string]int64
	decodeErr := json.NewDecoder(r).Decode(&byPath)
	if err := errors.Join(<-done, decodeErr); err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for i, id := range ids {
		sizes[id] = byPath[paths[i]]
	}
	return sizes, nil
}

// remove takes the disk tool only for what the guest's other users own, so that
// most removals work even where no namespace can be made.
func (e *Engine) remove(ctx context.Context, path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	return e.tool(ctx, disktool.Remove, child{}, path)
}

// tool runs one job of the disk tool to its end.
func (e *Engine) tool(ctx context.Context, job control.Op, c child, paths ...string) error {
	c.argv = append([]string{e.build.Program(build.Host), disktool.Command}, paths...)
	p, conn, err := e.start(c)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return errors.Join(conn.Do(ctx, control.Request{Op: job}), p.kill(context.Background()))
}
