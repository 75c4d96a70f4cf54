package vm

import (
	"context"
	"os"

	"lull/internal/durable"
	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
)

// machine implements engine.Machine.
type machine struct {
	*keepers.Machine
	engine *Engine
}

func orNone(m *machine, err error) (engine.Machine, error) {
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Adopt implements engine.Engine.
func (e *Engine) Adopt(id string) (engine.Machine, error) {
	m, err := e.Site.Adopt(id)
	return orNone(&machine{Machine: m, engine: e}, err)
}

// bareBytes is what a machine with a shell in it costs the host.
const bareBytes = 96 << 20

// MemoryToLaunch implements engine.Engine. Saved pages come in as they are used, which all may soon be.
func (e *Engine) MemoryToLaunch(id string, restore bool) int64 {
	if restore {
		return max(bareBytes, allocated(e.Path(keepers.DisksDir, id, control.RAMFile)))
	}
	return bareBytes
}

func (m *machine) path(name string) string { return m.engine.Path(keepers.DisksDir, m.ID, name) }

// ChecksFrames implements engine.Machine.
func (*machine) ChecksFrames() bool { return true }

// Thaw implements engine.Machine. This is the moment at which saved memory is retired: until now
// neither the RAM file nor the disks have been written to.
func (m *machine) Thaw(ctx context.Context) error {
	// Without the mark, the journal still mends what a crash leaves. Retiring memory syncs the folder too.
	if !exists(m.path(inUseFile)) && os.WriteFile(m.path(inUseFile), nil, 0o600) == nil && !m.engine.HasMemory(m.ID) {
		_ = durable.SyncDir(m.path(""))
	}
	if err := m.Machine.Thaw(ctx); err != nil {
		return err
	}
	return keepers.IgnoreMissing(os.Remove(m.path(uncheckedFile)))
}

// Kill implements engine.Machine.
func (m *machine) Kill(ctx context.Context) error {
	crashed := m.engine.KeeperPID(m.ID) == 0
	if err := m.Machine.Kill(ctx); err != nil {
		return err
	}
	if m.engine.KeeperPID(m.ID) == 0 && !crashed {
		_ = os.Remove(m.path(inUseFile))
	}
	m.engine.freeRAM(m.ID)
	return nil
}
