package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"lull/internal/durable"
	"lull/internal/engine/gvisor/disktool"
)

// AddLayer implements engine.Engine.
func (e *Engine) AddLayer(ctx context.Context, layer string, tar io.Reader) (err error) {
	draft := e.scratch()
	if err := mkdirShared(draft); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = e.remove(context.WithoutCancel(ctx), draft)
		}
	}()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(w, tar)
		copied <- err
		_ = w.Close()
	}()
	err = e.tool(ctx, disktool.Unpack, child{stdin: r}, draft)
	_ = r.Close()
	select {
	case sourceErr := <-copied:
		// A source that fails between two entries looks like a whole tar.
		if sourceErr != nil && !errors.Is(sourceErr, syscall.EPIPE) {
			return sourceErr
		}
	default:
	}
	if err != nil {
		return fmt.Errorf("unpack the image: %w", err)
	}
	return durable.Publish(draft, e.path(layersDir, layer))
}
