package vm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
	"lull/internal/ether"
)

// headroomMiB is what the host allows a machine beyond its RAM, for QEMU, the keeper and cached disks.
const headroomMiB = 384

// ramMiB adds to a sandbox's memory what its kernel and init take: a fixed part, and 64 bytes for each page.
func ramMiB(memoryMiB int) int { return (memoryMiB + 104 + memoryMiB/48) &^ 1 }

// Boot implements engine.Engine.
func (e *Engine) Boot(ctx context.Context, spec engine.Spec) (engine.Machine, error) {
	spec.Step("check the disk")
	d, err := e.readDisk(spec.ID)
	if err != nil {
		return nil, err
	} else if e.KeeperPID(spec.ID) != 0 {
		return nil, keepers.ErrRunning
	}
	if err := e.DropMemory(spec.ID); err != nil {
		return nil, err
	}
	if err := keepers.IgnoreMissing(os.Rename(d.path(inUseFile), d.path(uncheckedFile))); err != nil {
		return nil, err
	}
	for retried := false; ; retried = true {
		origin, err := e.prepare(ctx, spec, d)
		if err != nil {
			return nil, err
		}
		spec.Step("start the kernel")
		if m, err := e.fastStart(ctx, spec, d, origin); retried || !errors.Is(err, errBadStart) {
			return orNone(m, err)
		}
	}
}

// Restore implements engine.Engine.
func (e *Engine) Restore(ctx context.Context, spec engine.Spec) (engine.Machine, error) {
	spec.Step("check the saved memory")
	d, err := e.readDisk(spec.ID)
	if err != nil {
		return nil, err
	}
	saved, files, err := e.openMemory(d)
	if err != nil {
		return nil, fmt.Errorf("its saved memory cannot be used: %w", err)
	}
	defer control.CloseFiles(files...)
	vm := &control.VM{Shared: saved.Files[control.HeldFile].Size > 0, Fresh: saved.Fresh, RAMMiB: saved.RAMMiB}
	if !vm.Shared && spec.Workspace != "" {
		return nil, errors.New("its memory was saved with no shared folder")
	}
	spec.Step("start QEMU on the saved memory")
	return orNone(e.launch(ctx, spec, d, saved.Origin, vm, files))
}

// launch starts a machine on a disk's RAM file. With nothing saved, its kernel boots.
func (e *Engine) launch(ctx context.Context, spec engine.Spec, d disk, origin keepers.Origin, vm *control.VM, saved []*os.File) (*machine, error) {
	s, err := e.StartKeeper(e.Build.Sibling(origin.Build), control.VMCommand)
	if err != nil {
		return nil, err
	}
	s.Run.Origin, spec.CPUs, spec.MemoryMiB = origin, origin.CPUs, origin.MemoryMiB
	vm.Kit, vm.Accel, vm.CPUs = filepath.Join(kitsDir, origin.Kit), origin.Accel, origin.CPUs
	vm.CheckDisks = exists(d.path(uncheckedFile))
	vm.Network = control.Network{
		Address: netip.PrefixFrom(ether.Guest, ether.Subnet.Bits()), Gateway: ether.Gateway,
		MAC: []byte(ether.GuestMAC), GatewayMAC: []byte(ether.GatewayMAC), MTU: ether.MTU,
	}
	attach := &control.Attach{
		Dir: filepath.Join(keepers.DisksDir, spec.ID), MemoryMiB: spec.MemoryMiB,
		Workspace: []byte(spec.Workspace), KeepOwner: os.Geteuid() == 0, Local: spec.Local, AllowGitHooks: spec.AllowGitHooks,
	}
	const threads = 1024
	if err = errors.Join(s.Claim(spec, vm.RAMMiB-spec.MemoryMiB+headroomMiB, threads), d.bound(vm)); err == nil {
		err = s.Conn.Do(ctx, control.Request{Op: control.OpAttach, Attach: attach, VM: vm}, append([]*os.File{spec.Console}, saved...)...)
	}
	if err != nil {
		s.Discard()
		return nil, err
	}
	return &machine{Machine: s.Machine(), engine: e}, nil
}
