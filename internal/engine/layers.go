package engine

import (
	"context"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// The limits of layers.
const (
	// MaxLayerBytes bounds a layer's tar, and its files with their holes filled in.
	MaxLayerBytes = 64 << 30
	// MaxLayerEntries bounds the names that a layer makes or removes.
	MaxLayerEntries = 2_000_000
	// MaxLayers is how many a disk can stand on.
	MaxLayers = 200
)

// Layers is the part of an Engine that keeps the files of images. A layer's name is
// up to 32 letters, digits, hyphens and underscores. Each list has the lowest first.
type Layers interface {
	// AddLayer stores an OCI layer's tar as an immutable layer, which is only ever to be used
	// over those below. With none below, that is any tar of a root file system. The tar is not
	// trusted, and is read to its end. The layer exists, synced, only if it returns nil.
	AddLayer(ctx context.Context, layer string, tar io.Reader, below ...string) error
	// HasLayer reports whether a layer exists.
	HasLayer(layer string) bool
	// LayerBytes returns the room that layers take.
	LayerBytes(ctx context.Context, layers []string) (int64, error)
	// ReadLayers writes a tar of the regular files that a disk on layers would have at or under paths.
	ReadLayers(ctx context.Context, layers, paths []string, tar io.Writer) error
	// SweepLayers frees every layer, whole or part made, that is not to be kept and has no disk on it.
	SweepLayers(ctx context.Context, keep map[string]bool) (freed int64, err error)
}

// CheckRoom returns ENOSPC unless path's file system can take a file of that size, and
// still have a twentieth, or else 1 GiB and 10,000 inodes, for sandboxes to work and be saved in.
func CheckRoom(path string, bytes int64) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(path, &fs); err != nil {
		return &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	if bytes > SpareBytes(&fs) || fs.Ffree < min(fs.Files/20, 10_000) {
		return unix.ENOSPC
	}
	return nil
}

// SpareBytes returns what a file system can take before it is down to that room.
func SpareBytes(fs *unix.Statfs_t) int64 {
	if fs.Blocks == 0 {
		// It has no fixed size.
		return math.MaxInt64
	}
	return int64(fs.Bavail)*fs.Bsize - min(int64(fs.Blocks)*fs.Bsize/20, 1<<30)
}
