package image

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/store"
	"lull/internal/units"
)

const (
	// layersAtOnce are downloaded, or wait on disk to be unpacked.
	layersAtOnce = 4
)

func checkDepth(layers int) error {
	if layers <= engine.MaxLayers {
		return nil
	}
	return api.Errorf(api.CodeRefused, "it has %d layers, and the limit is %d", layers, engine.MaxLayers).WithHint("join some steps of its Dockerfile, or start from an image with fewer layers")
}

// carryOut makes the layers that the store lacks, and returns the image. That is the job's
// current build, if nothing has changed.
func (j *Job) carryOut(ctx context.Context, p plan, kind api.ImageKind) (image store.Image, err error) {
	l := j.library
	if current, ok := l.Current(j.Name); ok && current.Kind == kind && current.Source == p.source && j.Keep(current) == nil {
		return current, nil
	}
	image = store.Image{Kind: kind, Layers: p.layerNames(), Config: p.config, Source: p.source}
	t := &tally{job: j, layers: len(p.layers), now: rate.Sometimes{Interval: time.Second / 2}}
	for i, layer := range image.Layers {
		if j.KeepLayer(layer); !l.Layers.HasLayer(layer) {
			t.wanted += p.layers[i].blob.Size
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(layersAtOnce)
	lowerMade := make(chan struct{})
	close(lowerMade)
	for i := range p.layers {
		turn, made := lowerMade, make(chan struct{})
		group.Go(func() error {
			if err := l.makeLayer(groupCtx, p, image.Layers[:i+1], turn, t); err != nil {
				return fmt.Errorf("layer %d of %d: %w", i+1, len(p.layers), err)
			}
			close(made)
			return nil
		})
		lowerMade = made
	}
	if err := group.Wait(); err != nil {
		return image, err
	}
	image.Bytes, err = l.Layers.LayerBytes(ctx, image.Layers)
	return image, err
}

// makeLayer makes the last layer of chain, unless it exists. It downloads at once, and unpacks in its turn.
func (l *Library) makeLayer(ctx context.Context, p plan, chain []string, turn <-chan struct{}, t *tally) error {
	i := len(chain) - 1
	release, err := l.claim(ctx, chain[i])
	if err != nil {
		return err
	}
	defer release()
	if l.Layers.HasLayer(chain[i]) {
		return await(ctx, turn)
	}
	blob, err := p.from.fetch(ctx, p.layers[i].blob, t)
	if err != nil {
		return err
	}
	defer func() { _ = blob.Close() }()
	if err := await(ctx, turn); err != nil {
		return err
	}
	t.unpacking.Store(int64(i + 1))
	t.tell()
	tar, err := Decompress(blob)
	if err == nil {
		// The blob's own digest is checked at its end, which a decompressor need not reach.
		err = l.Layers.AddLayer(ctx, chain[i], checked(io.MultiReader(tar, drained{blob}), p.layers[i].diffID), chain[:i]...)
	}
	t.unpacking.Store(0)
	return blameImage(err)
}

// blameImage gives a hint to a failure that is neither this machine's nor explained yet.
func blameImage(err error) error {
	if err == nil || isNoSpace(err) || api.AsError(err).Code != api.CodeInternal {
		return err
	}
	return unusable("%v", err)
}

// claim waits until no other job is making a layer, so that none is downloaded twice.
func (l *Library) claim(ctx context.Context, layer string) (release func(), err error) {
	ours := make(chan struct{})
	for ctx.Err() == nil {
		theirs, taken := l.claims.LoadOrStore(layer, ours)
		if !taken {
			return func() {
				l.claims.Delete(layer)
				close(ours)
			}, nil
		}
		_ = await(ctx, theirs.(chan struct{}))
	}
	return nil, context.Cause(ctx)
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// tally is the progress of one plan. What is written to it has been downloaded.
type tally struct {
	job                   *Job
	layers                int
	wanted                int64
	downloaded, unpacking atomic.Int64
	now                   rate.Sometimes
}

func (t *tally) Write(p []byte) (int, error) {
	t.downloaded.Add(int64(len(p)))
	t.now.Do(t.tell)
	return len(p), nil
}

func (t *tally) tell() {
	got, layer := t.downloaded.Load(), t.unpacking.Load()
	downloading := fmt.Sprintf("downloaded %s of %s", units.FormatBytes(min(got, t.wanted)), units.FormatBytes(t.wanted))
	unpacking := fmt.Sprintf("unpacking layer %d of %d", layer, t.layers)
	switch {
	case layer == 0:
		t.job.Progress(downloading)
	case got == 0 || got >= t.wanted:
		t.job.Progress(unpacking)
	default:
		t.job.Progress(downloading + ", " + unpacking)
	}
}
