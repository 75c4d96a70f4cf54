package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"lull/internal/build"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
)

// Prepared implements engine.Engine.
func (*Engine) Prepared(engine.Spec) bool { return true }

// Prepare implements engine.Engine.
func (*Engine) Prepare(context.Context, engine.Spec) error { return nil }

// Boot implements engine.Engine.
func (e *Engine) Boot(ctx context.Context, spec engine.Spec) (engine.Machine, error) {
	spec.Step("check the disk")
	disk, err := e.readDisk(spec.ID)
	if err != nil {
		return nil, err
	}
	if err := e.DropMemory(spec.ID); err != nil {
		return nil, err
	}
	return e.launch(ctx, e.Build, spec, spec.Workspace != "", disk, nil)
}

// Restore implements engine.Engine.
func (e *Engine) Restore(ctx context.Context, spec engine.Spec) (engine.Machine, error) {
	spec.Step("check the saved memory")
	disk, err := e.readDisk(spec.ID)
	if err != nil {
		return nil, err
	}
	saved, files, err := e.openMemory(disk)
	if err != nil {
		return nil, fmt.Errorf("its saved memory cannot be used: %w", err)
	}
	defer control.CloseFiles(files...)
	spec.CPUs, spec.MemoryMiB = saved.CPUs, saved.MemoryMiB
	shared := saved.Files[control.HeldFile].Size > 0
	if !shared && spec.Workspace != "" {
		return nil, errors.New("its memory was saved with no shared folder")
	}
	return e.launch(ctx, e.Build.Sibling(saved.Build), spec, shared, disk, files)
}

func (e *Engine) launch(ctx context.Context, b build.Build, spec engine.Spec, shared bool, disk disk, memory []*os.File) (engine.Machine, error) {
	spec.Step("start the kernel")
	s, err := e.bootSpare(ctx, b, control.Shape{CPUs: spec.CPUs, Shared: shared})
	if err != nil {
		return nil, err
	}
	if memory != nil {
		spec.Step("attach the disks and load the saved memory")
	} else {
		spec.Step("attach the disks")
	}
	if err := e.attach(ctx, s, spec, disk, memory); err != nil {
		s.Discard()
		return nil, err
	}
	return &machine{s.Machine(), e}, nil
}

// bootSpare returns a keeper whose sentry is booting.
func (e *Engine) bootSpare(ctx context.Context, b build.Build, shape control.Shape) (*keepers.Spare, error) {
	s, err := e.StartKeeper(b, b.Program(build.Sentry), b.Program(build.Guest))
	if err != nil {
		return nil, err
	}
	if err := keepers.ExplainRefusal(s.Conn.Do(ctx, control.Request{Op: control.OpBoot, Shape: &shape})); err != nil {
		s.Discard()
		return nil, err
	}
	return s, nil
}

func (e *Engine) attach(ctx context.Context, s *keepers.Spare, spec engine.Spec, disk disk, memory []*os.File) error {
	// The guest's kernel enforces MaxTasks. This bounds the host threads behind
	// that many, and is loose because reaching it would end the sandbox.
	if err := s.Claim(spec, control.HeadroomMiB, min(spec.MaxTasks*(spec.CPUs+4)+1024, 1<<22)); err != nil {
		return err
	}
	attach := &control.Attach{
		Dir: disk.dir, Upper: disk.upper(), Work: filepath.Join(disk.files(), workDir),
		Workspace: []byte(spec.Workspace), KeepOwner: os.Geteuid() == 0, Hostname: spec.Hostname, MemoryMiB: spec.MemoryMiB,
		Local: spec.Local, AllowGitHooks: spec.AllowGitHooks,
	}
	for _, layer := range slices.Backward(disk.Layers) {
		attach.Lower = append(attach.Lower, filepath.Join(layersDir, layer))
	}
	req, files := control.Request{Op: control.OpAttach, Attach: attach}, append([]*os.File{spec.Console}, memory...)
	if disk.LimitMiB > 0 {
		if err := e.reserve(disk); err != nil {
			return err
		}
		volume, err := e.mountVolume(disk)
		if err != nil {
			return err
		}
		defer control.CloseFiles(volume)
		req.Volumes, files = []string{disk.files()}, slices.Insert(files, 0, volume)
	}
	return s.Conn.Do(ctx, req, files...)
}
