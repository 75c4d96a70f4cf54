// Package engine is what the manager needs from a way of running sandboxes.
//
// An engine boots, freezes, saves, restores and kills, and owns the disks and
// saved memory that go with that. It knows no states and no policy, and its
// callers see none of its paths. Calls about one sandbox never overlap, apart
// from those that only look. Package enginetest holds an engine to this contract.
package engine

import (
	"context"
	"errors"
	"os"

	"lull/api"
	"lull/internal/link"
)

// Engine runs sandboxes, each known by its id.
type Engine interface {
	// Check reports whether the engine can work on this machine.
	Check(ctx context.Context) []api.Check
	// Limits says which limits the engine can enforce on this machine.
	Limits() api.Limits

	Layers
	Copies
	SavedMemory

	// NewDisk gives a sandbox an empty writable layer over layers, the lowest
	// first. It replaces any disk and saved memory that the sandbox had. The
	// sandbox must have no machine.
	NewDisk(ctx context.Context, id string, layers []string) error
	// HasDisk reports whether anything is left of a disk.
	HasDisk(id string) bool
	// RemoveDisk frees all that the sandbox has. It can be repeated.
	RemoveDisk(ctx context.Context, id string) error
	// SealDisk turns a root disk's changes into a layer, and frees the rest of what the
	// sandbox has. It returns the layer's size. The sandbox must have no machine.
	SealDisk(ctx context.Context, id, layer string) (bytes int64, err error)
	// DiskUsage returns the bytes of each sandbox's writable layer and saved memory.
	DiskUsage(ctx context.Context, ids []string) (map[string]int64, error)
	// DropMemory durably discards saved memory, if there is any.
	DropMemory(id string) error

	// Prepared reports whether Boot has nothing to fetch, make or check, which can take minutes.
	Prepared(spec Spec) bool
	// Prepare does the fetching and making, and tells spec.Step of it. It needs no console.
	Prepare(ctx context.Context, spec Spec) error
	// Boot discards any saved memory and returns a fresh machine, frozen.
	Boot(ctx context.Context, spec Spec) (Machine, error)
	// Restore returns the saved machine, frozen. The saved memory stays as it is
	// until Thaw. The machine keeps the CPUs and memory that it was saved with.
	Restore(ctx context.Context, spec Spec) (Machine, error)
	// Adopt returns the machine that an earlier host left, or ErrNoMachine. It
	// does not need the machine to answer.
	Adopt(id string) (Machine, error)
	// Facts looks at a sandbox without disturbing it.
	Facts(id string) Facts
	// MemoryHeld returns the bytes of host memory that a sandbox's machine holds.
	MemoryHeld(ctx context.Context, id string) int64
	// MemoryToGain is MemoryHeld without the pages of files, which the host already counts as free.
	MemoryToGain(ctx context.Context, id string) int64
	// MemoryToLaunch returns about how many it will hold after a Boot, or a Restore.
	MemoryToLaunch(id string, restore bool) int64

	// Tidy clears what an interrupted host left, and returns the builds of Lull
	// that some machine or saved memory needs. No other call may overlap it.
	Tidy(ctx context.Context) (builds []string, err error)
}

// Machine is a sandbox's processes on the host. It outlives the host process.
type Machine interface {
	// Link connects to the guest's PID 1.
	Link(ctx context.Context) (link.Conn, error)
	// Ethernet returns the far end of the guest's only network: a SOCK_SEQPACKET socket
	// that does not block, with a frame in each packet, as package ether describes.
	Ethernet(ctx context.Context) (*os.File, error)
	// ChecksFrames reports whether the guest drops frames that have no checksums.
	ChecksFrames() bool
	// Freeze stops the guest. It can be repeated.
	Freeze(ctx context.Context) error
	// Thaw durably discards any saved memory, then lets the guest run. It can be
	// repeated.
	Thaw(ctx context.Context) error
	// Save syncs a frozen machine's disks and then saves its memory, whole or not
	// at all. The machine stays frozen either way.
	Save(ctx context.Context) error
	// Nudge continues processes that were stopped from outside. A frozen guest stays frozen.
	Nudge(ctx context.Context)
	// Kill returns once no process is left. It does not need the machine to answer.
	Kill(ctx context.Context) error
	// Done is closed once no process is left, whatever the cause.
	Done() <-chan struct{}
	// OutOfMemory reports, after Done, whether the host ended it for memory.
	OutOfMemory() bool
}

// Spec is what a machine is given.
type Spec struct {
	ID       string
	Hostname string
	CPUs     int
	// MemoryMiB is a limit. A program that overruns it gets SIGKILL, and the machine lives.
	MemoryMiB int
	MaxTasks  int
	// Workspace is the host folder to share, with no link in its path, or empty. Memory that
	// was saved with a folder can be restored with another, or with none.
	Workspace string
	// Local lists clean, relative paths in Workspace, none inside another. At each the
	// guest always finds a folder to mount on, and nothing of the host's. A restored
	// machine keeps the list that it was saved with.
	Local []string
	// AllowGitHooks lets the guest write, in Workspace, what package gitguard would refuse.
	AllowGitHooks bool
	// Console receives the kernel's log and PID 1's output. It is open to read and
	// write. The engine keeps it under MaxConsole bytes by dropping the oldest
	// MaxConsole/2 at a time.
	Console *os.File
	// Step is told each timed step's name as the step begins.
	Step func(name string)
}

// MaxConsole bounds a console file.
const MaxConsole = 2 << 20

// Facts is what is true of a sandbox on this machine now.
type Facts struct {
	Alive bool // it has a machine
	Saved bool // it has saved memory
}

// ErrNoMachine means that a sandbox has no processes.
var ErrNoMachine = errors.New("the sandbox has no processes")
