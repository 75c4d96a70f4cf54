package manager

import (
	"errors"
	"syscall"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/store"
	"lull/internal/units"
)

// diskLimit returns the size that a sandbox's next disk is to have, or 0 for any.
func (m *Manager) diskLimit(r store.Sandbox) int {
	if r.DiskMiB == 0 || !m.Engines.Named(r.Engine).Limits().Disk {
		return 0
	}
	return max(r.DiskMiB, api.MinDiskMiB)
}

// limitsOf says which limits are in force, or with no disk yet, will be.
func (m *Manager) limitsOf(r store.Sandbox) api.Limits {
	limits := m.Engines.Named(r.Engine).Limits()
	if r.DiskMiB == 0 {
		limits.Disk, limits.DiskNote = false, ""
	}
	if r.ImageBuild != "" && (limits.Disk || r.Limits.Disk) {
		disk, _ := m.Engines.Of(r.ID).Disk(r.ID)
		limits.Disk = disk.LimitMiB > 0
	}
	return limits
}

// fitDisk moves the files of a sandbox that has no machine to a disk of the size that is set.
func (op *operation) fitDisk() error {
	m, r := op.manager, op.current()
	limit := m.diskLimit(r)
	if present, err := m.Engines.Of(r.ID).Disk(r.ID); err != nil || present.LimitMiB == limit {
		return err
	}
	defer op.startFlight(r.State)
	disk, _, err := op.capture(engine.CopySpec{Root: r.ID, State: r.ID, LimitMiB: limit})
	if errors.Is(err, syscall.ENOSPC) && limit > 0 {
		return api.Errorf(api.CodeNoSpace, "its files do not fit in a disk of %s", units.FormatBytes(int64(limit)<<20)).WithHint("lull set %s --disk SIZE, with a larger size or none", r.Name)
	} else if err != nil {
		return err
	}
	defer disk.Discard()
	return disk.Keep(op.ctx, r.ID)
}
