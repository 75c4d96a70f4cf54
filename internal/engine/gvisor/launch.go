package gvisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"lull/internal/build"
	"lull/internal/cgroup"
	"lull/internal/engine"
	"lull/internal/engine/control"
)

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
	return e.launch(ctx, e.build, spec, spec.Workspace != "", disk, nil)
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
	return e.launch(ctx, e.build.Sibling(saved.Build), spec, shared, disk, files)
}

func (e *Engine) launch(ctx context.Context, b build.Build, spec engine.Spec, shared bool, disk disk, memory []*os.File) (engine.Machine, error) {
	spec.Step("start the kernel")
	s, err := e.bootSpare(ctx, b, control.Shape{CPUs: spec.CPUs, Shared: shared})
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.conn.Close() }()
	if memory != nil {
		spec.Step("attach the disks and load the saved memory")
	} else {
		spec.Step("attach the disks")
	}
	if err := s.attach(ctx, spec, disk, memory); err != nil {
		s.discard()
		return nil, err
	}
	return e.newMachine(spec.ID, s.keeper, s.run), nil
}

// run is the record of one keeper. It is written before its cgroup is made, so
// that Tidy finds every cgroup, and is named for the sandbox once it has one.
type run struct {
	Build     string       `json:"build"`
	Group     cgroup.Group `json:"cgroup"`
	CPUs      int          `json:"cpus"`
	MemoryMiB int          `json:"memory_mib"`
}

// release clears up after a keeper that has ended.
func (e *Engine) release(name string, r run) {
	if r.Group.Remove() == nil {
		_ = os.Remove(e.path(runsDir, name))
	} else {
		// Left for a later Tidy, under a name that no new run will overwrite.
		_ = os.Rename(e.path(runsDir, name), e.path(runsDir, "lull-"+rand.Text()))
	}
}

// spare is a keeper and a booting sentry that belong to no sandbox: they have no
// disk, name or limits, and have run no guest code.
type spare struct {
	engine *Engine
	name   string
	run    run
	keeper *process
	conn   control.Conn
}

func (e *Engine) bootSpare(ctx context.Context, b build.Build, shape control.Shape) (*spare, error) {
	s := &spare{engine: e, name: "lull-" + rand.Text()}
	s.run = run{Build: b.ID(), Group: e.parent().Child(s.name), CPUs: shape.CPUs}
	err := writeJSON(e.path(runsDir, s.name), s.run)
	if err == nil {
		err = s.run.Group.Make()
	}
	if err == nil {
		s.keeper, s.conn, err = e.start(child{
			argv:       []string{b.Program(build.Keeper), b.Program(build.Sentry), b.Program(build.Guest)},
			env:        []string{"GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,memprofilerate=0"},
			namespaces: unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			group:      s.run.Group,
		})
	}
	if err == nil {
		if err = explainRefusal(s.conn.Do(ctx, control.Request{Op: control.OpBoot, Shape: &shape})); err != nil {
			_ = s.conn.Close()
		}
	}
	if err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

func (s *spare) discard() {
	if s.keeper != nil {
		_ = s.keeper.kill(context.Background())
	}
	s.engine.release(s.name, s.run)
}

func (s *spare) attach(ctx context.Context, spec engine.Spec, disk disk, memory []*os.File) error {
	e := s.engine
	if e.keeperPID(spec.ID) != 0 {
		return errors.New("the sandbox is already running")
	}
	err := s.run.Group.Limit(cgroup.Limits{
		CPUs:        spec.CPUs,
		MemoryBytes: int64(spec.MemoryMiB+control.HeadroomMiB) << 20,
		// The guest's kernel enforces MaxTasks. This bounds the host threads behind
		// that many, and is loose because reaching it would end the sandbox.
		Tasks: min(spec.MaxTasks*(spec.CPUs+4)+1024, 1<<22),
	})
	if err != nil {
		return fmt.Errorf("set the sandbox's limits: %w", err)
	}
	s.run.MemoryMiB = spec.MemoryMiB
	if err := writeJSON(e.path(runsDir, spec.ID), s.run); err != nil {
		return errors.Join(err, os.Remove(e.path(runsDir, spec.ID)))
	}
	_ = os.Remove(e.path(runsDir, s.name))
	s.name = spec.ID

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
	return s.conn.Do(ctx, req, files...)
}
