package image

import (
	"cmp"
	"context"
	"io"

	"lull/api"
	"lull/internal/store"
)

// Lab is the built-in Debian image.
const Lab = "lab"

// Source writes an image's root file system to tar, telling progress as it goes.
type Source func(ctx context.Context, tar io.Writer, progress func(string)) error

func (l *Library) bakeLab(ctx context.Context, job *Job) (store.Image, error) {
	job.Progress("checking this machine")
	for _, check := range l.Engine.Check(ctx) {
		if check.Status == api.CheckFailed {
			return store.Image{}, &api.Error{Code: api.CodeUnsupported, Message: check.Detail, Hint: check.Fix}
		}
	}
	layer := NewID()
	job.KeepLayer(layer)
	image := store.Image{
		Kind: api.ImageBuiltIn, Layers: []string{layer}, Baked: layer,
		Config: api.ImageConfig{Env: []string{"LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"}},
	}
	r, w := io.Pipe()
	watcher, finishWatch := l.Watch(image.Baked)
	sourceDone := make(chan struct{})
	go func() {
		defer close(sourceDone)
		_ = w.CloseWithError(l.Source(ctx, countingWriter{io.MultiWriter(w, watcher), &image.Bytes}, job.Progress))
	}()
	err := l.Engine.AddLayer(ctx, layer, r)
	_ = r.Close()
	<-sourceDone
	return image, cmp.Or(err, finishWatch(err == nil))
}

type countingWriter struct {
	io.Writer
	count *int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	*w.count += int64(n)
	return n, err
}
