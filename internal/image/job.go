package image

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"lull/api"
	"lull/internal/store"
)

// jobDeadline ends a job that its mirror or registry has left hanging.
const jobDeadline = time.Hour

// Maker makes an image's layers, and describes it. The library names and records what it
// returns, unless that is a recorded build of the job's own name.
type Maker func(ctx context.Context, job *Job) (store.Image, error)

// Job is the making of one image.
type Job struct {
	// Name is the image's.
	Name string

	library *Library
	shared  bool
	cancel  context.CancelCauseFunc
	// Guarded by the library's lock.
	latest   api.Event
	releases []func()

	done  chan struct{}
	image store.Image
	err   error
}

// NewID returns a name for a build, or for a layer that no other image will ask for.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// Progress tells whoever watches what the job is doing.
func (j *Job) Progress(message string) {
	event := api.Event{Type: api.EventProgress, Time: time.Now().UTC(), Image: j.Name, Message: message}
	j.library.mu.Lock()
	j.latest = event
	j.library.mu.Unlock()
	j.library.Publish(event)
}

// KeepLayer keeps a layer until the job ends. It comes before the layer is made or looked for.
func (j *Job) KeepLayer(layer string) {
	// A sweep that has already chosen it must finish first.
	j.library.collecting.Lock()
	defer j.library.collecting.Unlock()
	j.library.mu.Lock()
	defer j.library.mu.Unlock()
	j.releases = append(j.releases, j.library.pin(layer))
}

// Keep keeps a recorded build until the job ends.
func (j *Job) Keep(image store.Image) error {
	release, err := j.library.Pin(image.Build)
	if err == nil {
		j.library.mu.Lock()
		defer j.library.mu.Unlock()
		j.releases = append(j.releases, release)
	}
	return err
}

// Record durably adds image as a new build with that name, and keeps it until the job ends.
func (j *Job) Record(name string, image store.Image) (store.Image, error) {
	if err := checkDepth(len(image.Layers)); err != nil {
		return store.Image{}, err
	}
	l := j.library
	image.Name, image.Build, image.BuiltAt, image.Removed = name, NewID(), time.Now().UTC(), false
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Store.AddImage(image); err != nil {
		return store.Image{}, err
	}
	l.builds, j.releases = append(l.builds, image), append(j.releases, l.pin(image.Build))
	return image, nil
}

// Make runs a job that is the caller's own, and ends with ctx.
func (l *Library) Make(ctx context.Context, name string, maker Maker) (store.Image, error) {
	l.mu.Lock()
	j := l.start(ctx, name, maker)
	l.mu.Unlock()
	<-j.done
	return j.image, j.err
}

// Share runs a job that a second caller for the same name joins, and that goes on when its callers leave.
func (l *Library) Share(ctx context.Context, name string, maker Maker) (store.Image, error) {
	l.mu.Lock()
	i := slices.IndexFunc(l.jobs, func(j *Job) bool { return j.shared && j.Name == name })
	if i < 0 {
		i = len(l.jobs)
		l.start(context.Background(), name, maker).shared = true
	}
	j := l.jobs[i]
	l.mu.Unlock()
	select {
	case <-j.done:
		return j.image, j.err
	case <-ctx.Done():
		return store.Image{}, context.Cause(ctx)
	}
}

// start is called with l.mu held.
func (l *Library) start(ctx context.Context, name string, maker Maker) *Job {
	ctx, cancel := context.WithCancelCause(ctx)
	j := &Job{Name: name, library: l, cancel: cancel, done: make(chan struct{})}
	l.jobs = append(l.jobs, j)
	letHostGo := l.Hold()
	go func() {
		defer close(j.done)
		defer letHostGo()
		defer cancel(nil)
		ctx, stop := context.WithTimeoutCause(ctx, jobDeadline, api.Errorf(api.CodeTimeout, "it took over %v", jobDeadline))
		defer stop()
		if j.image, j.err = j.run(ctx, maker); j.err != nil {
			j.err = fmt.Errorf("prepare the %s image: %w", name, explainNoSpace(j.err))
		}
		l.mu.Lock()
		l.jobs = slices.DeleteFunc(l.jobs, func(other *Job) bool { return other == j })
		l.mu.Unlock()
		for _, release := range j.releases {
			release()
		}
		if j.err != nil {
			l.Tidy()
		}
	}()
	return j
}

func (j *Job) run(ctx context.Context, maker Maker) (store.Image, error) {
	image, err := maker(ctx, j)
	if err != nil {
		return store.Image{}, err
	}
	if current, _ := j.library.Current(j.Name); image.Build == "" || image.Build != current.Build {
		if image, err = j.Record(j.Name, image); err != nil {
			return store.Image{}, err
		}
	}
	j.Progress("ready")
	return image, nil
}

// checkMachine says what the engine lacks, before a long download ends in that.
func (j *Job) checkMachine(ctx context.Context) error {
	for _, check := range j.library.Check(ctx) {
		if check.Status == api.CheckFailed {
			return &api.Error{Code: api.CodeUnsupported, Message: check.Detail, Hint: check.Fix}
		}
	}
	return nil
}

// Progress returns the last word of each job in progress.
func (l *Library) Progress() (events []api.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, j := range l.jobs {
		if j.latest.Message != "" {
			events = append(events, j.latest)
		}
	}
	return events
}

// Abort ends the jobs in progress, and waits for them to clear up.
func (l *Library) Abort(why error) {
	l.mu.Lock()
	jobs := slices.Clone(l.jobs)
	l.mu.Unlock()
	for _, j := range jobs {
		j.cancel(why)
	}
	for _, j := range jobs {
		<-j.done
	}
}
