package keepers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"lull/internal/build"
	"lull/internal/cgroup"
	"lull/internal/engine"
	"lull/internal/engine/control"
)

// Origin is what a machine was booted from, and with what.
type Origin struct {
	Build     string `json:"build"`
	CPUs      int    `json:"cpus"`
	MemoryMiB int    `json:"memory_mib"`
	// Kit and Accel are a virtual machine's.
	Kit   string `json:"kit,omitempty"`
	Accel string `json:"accel,omitempty"`
}

// Run is the record of one keeper. It is written before its cgroup is made, so
// that Tidy finds every cgroup, and is named for the sandbox once it has one.
type Run struct {
	Origin
	Group cgroup.Group `json:"cgroup"`
}

// RunOf returns the record of a sandbox's keeper.
func (s *Site) RunOf(id string) (r Run, err error) {
	err = ReadJSON(s.Path(runsDir, id), &r)
	return r, err
}

// release clears up after a keeper that has ended.
func (s *Site) release(name string, r Run) {
	if r.Group.Remove() == nil {
		_ = os.Remove(s.Path(runsDir, name))
	} else {
		// Left for a later Tidy, under a name that no new run will overwrite.
		_ = os.Rename(s.Path(runsDir, name), s.Path(runsDir, "lull-"+rand.Text()))
	}
}

// Spare is a keeper that belongs to no sandbox: it has no disk, name or limits, and has run no
// guest code. One of Discard and Machine must be called.
type Spare struct {
	Run  Run
	Conn control.Conn

	site   *Site
	name   string
	keeper *Process
}

// StartKeeper runs b's keeper with args.
func (s *Site) StartKeeper(b build.Build, args ...string) (*Spare, error) {
	spare := &Spare{site: s, name: "lull-" + rand.Text()}
	spare.Run = Run{Origin: Origin{Build: b.ID()}, Group: s.Parent().Child(spare.name)}
	err := WriteJSON(s.Path(runsDir, spare.name), spare.Run)
	if err == nil {
		err = spare.Run.Group.Make()
	}
	if err == nil {
		spare.keeper, spare.Conn, err = s.Start(Child{
			Argv:       append([]string{b.Program(build.Keeper)}, args...),
			Env:        []string{"GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,memprofilerate=0"},
			namespaces: unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			group:      spare.Run.Group,
		})
	}
	if err != nil {
		spare.Discard()
		return nil, err
	}
	return spare, nil
}

// Discard returns once the keeper has gone.
func (s *Spare) Discard() {
	if s.keeper != nil {
		_ = s.Conn.Close()
		_ = s.keeper.Kill(context.Background())
	}
	s.site.release(s.name, s.Run)
}

// Claim gives the keeper a sandbox's name and limits. The host allows it headroomMiB beyond the
// sandbox's memory, and that many tasks.
func (s *Spare) Claim(spec engine.Spec, headroomMiB, tasks int) error {
	site := s.site
	if site.KeeperPID(spec.ID) != 0 {
		return ErrRunning
	}
	if err := s.Run.Group.Limit(cgroup.Limits{CPUs: spec.CPUs, MemoryBytes: int64(spec.MemoryMiB+headroomMiB) << 20, Tasks: tasks}); err != nil {
		return fmt.Errorf("set the sandbox's limits: %w", err)
	}
	s.Run.CPUs, s.Run.MemoryMiB = spec.CPUs, spec.MemoryMiB
	if err := WriteJSON(site.Path(runsDir, spec.ID), s.Run); err != nil {
		return errors.Join(err, os.Remove(site.Path(runsDir, spec.ID)))
	}
	_ = os.Remove(site.Path(runsDir, s.name))
	s.name = spec.ID
	return nil
}

// ErrRunning refuses a second machine for one sandbox.
var ErrRunning = errors.New("the sandbox is already running")

// Machine returns the machine of a keeper that has been claimed and attached.
func (s *Spare) Machine() *Machine {
	_ = s.Conn.Close()
	return s.site.newMachine(s.name, s.keeper, s.Run)
}
