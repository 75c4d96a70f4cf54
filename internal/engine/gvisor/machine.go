package gvisor

import (
	"os"

	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keepers"
)

// machine implements engine.Machine.
type machine struct {
	*keepers.Machine
	engine *Engine
}

// Adopt implements engine.Engine.
func (e *Engine) Adopt(id string) (engine.Machine, error) {
	m, err := e.Site.Adopt(id)
	if err != nil {
		return nil, err
	}
	return &machine{m, e}, nil
}

// bareBytes is what a machine with a shell in it costs the host.
const bareBytes = 24 << 20

// MemoryToLaunch implements engine.Engine.
func (e *Engine) MemoryToLaunch(id string, restore bool) int64 {
	bytes := int64(bareBytes)
	if restore {
		// Every page is loaded, and the kernel's state is held twice while it is decoded.
		for name, copies := range map[string]int64{control.PagesFile: 1, control.KernelFile: 2} {
			if info, err := os.Stat(e.Path(keepers.DisksDir, id, keepers.MemoryDir, name)); err == nil {
				bytes += copies * info.Size()
			}
		}
	}
	return bytes
}

// ChecksFrames implements engine.Machine.
func (*machine) ChecksFrames() bool { return false }
