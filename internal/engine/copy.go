package engine

import "context"

// Copies is the part of an Engine that copies disks. A restore point is a disk that is
// never booted, under an id of its own.
type Copies interface {
	// BeginCopy does the bulk of a copy, while the machines of its sources may run.
	BeginCopy(ctx context.Context, spec CopySpec) (Copy, error)
	// Exchange durably swaps two disks, with their saved memory, in one step. Neither may
	// have a machine. The one that becomes idle is not expected to boot.
	Exchange(id, idle string) error
	// Disk describes a disk.
	Disk(id string) (Disk, error)
}

// CopySpec says what a new disk is made of.
type CopySpec struct {
	// Root is the id whose root disk is copied. With none, it is empty, over Layers.
	Root   string
	Layers []string
	// State is the id whose state disk is copied, if any is.
	State string
	// Memory also takes Root's saved memory, or else saves its machine's. State must be Root.
	Memory bool
	// LimitMiB, unless 0, bounds both disks together. It needs Limits().Disk.
	LimitMiB int
}

// Copy is a disk that has no id yet. Discard must be called, whatever else is.
type Copy interface {
	// Catch makes it whole, as of now. Meanwhile its sources' machines must be frozen. It
	// leaves them, and their saved memory, as they were.
	Catch(ctx context.Context) error

	// The next three come after Catch.

	// Again returns a copy of the copy, already caught.
	Again(ctx context.Context) (Copy, error)
	// Keep syncs it and gives it an id, which has no machine. It replaces what that had.
	Keep(ctx context.Context, id string) error
	// Seal is SealDisk for a copy that has no limit.
	Seal(ctx context.Context, layer string) (bytes int64, err error)

	// Discard frees it, unless it has been kept or sealed.
	Discard()
}

// Disk is what is fixed for the life of a disk.
type Disk struct {
	// Generation is that of no other disk.
	Generation string
	LimitMiB   int
}
