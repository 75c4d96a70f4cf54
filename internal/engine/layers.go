package engine

import (
	"context"
	"io"
)

// Layers is the part of an Engine that keeps the files of images.
type Layers interface {
	// AddLayer stores a tar of a root file system as an immutable layer. The layer
	// exists, synced, only if it returns nil.
	AddLayer(ctx context.Context, layer string, tar io.Reader) error
}
