package engine

import (
	"context"
	"errors"
)

// SavedMemory is what an engine can tell of the memory that it has saved. These calls only look.
type SavedMemory interface {
	// CheckMemory makes the checks with which Restore begins.
	CheckMemory(id string) error
	// VerifyMemory is CheckMemory with every page read. It returns how many bytes those are,
	// and whether they had a checksum. Restore refuses what it has found damaged.
	VerifyMemory(ctx context.Context, id string) (bytes int64, summed bool, err error)
	// Booted describes a sandbox's machine, or else its saved memory. With neither it is zero.
	Booted(id string) Booted
	// Newer says what a boot has now that is newer than in build: api.NewerGuest and
	// api.NewerEngine. It does I/O only the first time for each build.
	Newer(build string) []string
}

// Booted is what a machine keeps from its boot.
type Booted struct {
	Build     string
	CPUs      int
	MemoryMiB int
}

// Unrestorable is why saved memory cannot be restored until it, or the machine that it is on,
// has changed. A passing fault is never one.
type Unrestorable struct{ Reason string }

func (u Unrestorable) Error() string { return u.Reason }

// ErrNoMemory means that there is no saved memory.
var ErrNoMemory = errors.New("there is no saved memory")
