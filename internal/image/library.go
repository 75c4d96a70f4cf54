// Package image prepares the images that sandboxes start from.
package image

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/policy"
	"lull/internal/store"
)

// Lab is the built-in Debian image.
const Lab = "lab"

// bakeDeadline ends a bake that its mirror has left hanging.
const bakeDeadline = time.Hour

// Env returns the environment that an image gives its commands.
func Env(string) []string { return []string{"LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"} }

// Session returns an image's own terminal session, which `up` and `new` attach to.
func Session(string) api.ProcessRequest { return api.ProcessRequest{Name: "shell"} }

// ModelHosts returns the hosts of the model that an image's agent talks to. The lab image has no agent.
func ModelHosts(string) []policy.Rule { return nil }

// Known refuses a name that is no image.
func Known(name string) error {
	if name != Lab {
		return api.Errorf(api.CodeNotFound, "there is no image %q", name).WithHint("use the built-in one: --image %s", Lab)
	}
	return nil
}

// Source writes an image's root file system to tar, telling progress as it goes.
type Source func(ctx context.Context, tar io.Writer, progress func(string)) error

// Library holds a store's images.
type Library struct {
	Store  *store.Store
	Engine engine.Engine
	Source Source
	// Publish is told of progress, and Hold keeps the host up during a bake.
	Publish func(api.Event)
	Hold    func() (release func())
	// Watch is given the tar of each build of a built-in image, and then told whether it is kept.
	Watch func(build string) (tar io.Writer, finish func(keep bool) error)

	mu     sync.Mutex
	baking *bake
}

type bake struct {
	cancel context.CancelCauseFunc
	latest api.Event
	done   chan struct{}
	image  api.Image
	err    error
}

// Current returns an image's newest build, if it has one.
func (l *Library) Current(name string) (api.Image, bool, error) {
	images, err := l.Store.Images()
	for _, image := range images {
		if image.Name == name {
			return image, true, nil
		}
	}
	return api.Image{}, false, err
}

// Ensure returns an image's newest build, baking it if there is none. A second
// caller joins the first, and the bake goes on when its callers leave.
func (l *Library) Ensure(ctx context.Context, name string) (api.Image, error) {
	if err := Known(name); err != nil {
		return api.Image{}, err
	}
	l.mu.Lock()
	if l.baking == nil {
		if image, ok, err := l.Current(name); ok || err != nil {
			l.mu.Unlock()
			return image, err
		}
		l.baking = l.start(name)
	}
	b := l.baking
	l.mu.Unlock()
	select {
	case <-b.done:
		return b.image, b.err
	case <-ctx.Done():
		return api.Image{}, context.Cause(ctx)
	}
}

// Progress returns the last word of a bake in progress.
func (l *Library) Progress() (api.Event, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.baking == nil || l.baking.latest.Message == "" {
		return api.Event{}, false
	}
	return l.baking.latest, true
}

// Abort ends a bake in progress, and waits for it to clear up.
func (l *Library) Abort(why error) {
	l.mu.Lock()
	b := l.baking
	l.mu.Unlock()
	if b != nil {
		b.cancel(why)
		<-b.done
	}
}

func (l *Library) start(name string) *bake {
	ctx, cancel := context.WithCancelCause(context.Background())
	b, release := &bake{cancel: cancel, done: make(chan struct{})}, l.Hold()
	progress := func(message string) {
		event := api.Event{Type: api.EventProgress, Time: time.Now().UTC(), Image: name, Message: message}
		l.mu.Lock()
		b.latest = event
		l.mu.Unlock()
		l.Publish(event)
	}
	go func() {
		defer release()
		defer cancel(nil)
		ctx, stop := context.WithTimeoutCause(ctx, bakeDeadline, api.Errorf(api.CodeTimeout, "it took over %v", bakeDeadline))
		defer stop()
		if b.image, b.err = l.bake(ctx, name, progress); b.err != nil {
			b.err = fmt.Errorf("prepare the %s image: %w", name, b.err)
		}
		l.mu.Lock()
		l.baking = nil
		l.mu.Unlock()
		close(b.done)
	}()
	return b
}

func (l *Library) bake(ctx context.Context, name string, progress func(string)) (api.Image, error) {
	progress("checking this machine")
	for _, check := range l.Engine.Check(ctx) {
		if check.Status == api.CheckFailed {
			return api.Image{}, &api.Error{Code: api.CodeUnsupported, Message: check.Detail, Hint: check.Fix}
		}
	}
	image := api.Image{Name: name, Build: strings.ToLower(rand.Text()[:12])}
	r, w := io.Pipe()
	watcher, finishWatch := l.Watch(image.Build)
	sourceDone := make(chan struct{})
	go func() {
		defer close(sourceDone)
		_ = w.CloseWithError(l.Source(ctx, countingWriter{io.MultiWriter(w, watcher), &image.Bytes}, progress))
	}()
	err := l.Engine.AddLayer(ctx, image.Build, r)
	_ = r.Close()
	<-sourceDone
	if err := cmp.Or(err, finishWatch(err == nil)); err != nil {
		return api.Image{}, err
	}
	image.BuiltAt = time.Now().UTC()
	if err := l.Store.AddImage(image); err != nil {
		return api.Image{}, err
	}
	progress("ready")
	return image, nil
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
