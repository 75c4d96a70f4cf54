// Package registries learns where packages come from, by asking the host's own package
// managers and by reading built-in images once they are baked. It knows no registry's name.
package registries

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	// askDeadline ends a package manager that hangs.
	askDeadline = 8 * time.Second
	// retryPause is how long one that failed is left alone.
	retryPause = time.Minute
)

// Store is the part of store.Store that a Learner uses.
type Store interface {
	Registries() (map[string][]byte, error)
	PutRegistries(source string, record []byte) error
}

// record is what one source has told. Its JSON is part of the store's format.
type record struct {
	// Stamp is that of the tool when it was asked. An image has none.
	Stamp string `json:"stamp,omitempty"`
	Answer
	// failedAt is set if the tool gave no answer for this stamp, and Answer is an older one.
	failedAt time.Time
}

// Learner asks each package manager once, and again only when its stamp changes.
type Learner struct {
	store Store
	// exposed reports whether a guest could have written what is at a path.
	exposed func(path string) bool
	finder  finder

	mu      sync.Mutex
	records map[string]record        // by source
	asking  map[string]chan struct{} // likewise
}

// Open loads what was learned before. A record that cannot be read is learned again.
func Open(s Store, exposed func(path string) bool) (*Learner, error) {
	l := &Learner{store: s, exposed: exposed, records: map[string]record{}, asking: map[string]chan struct{}{}}
	stored, err := s.Registries()
	for source, data := range stored {
		var r record
		if json.Unmarshal(data, &r) == nil {
			l.records[source] = r
		}
	}
	return l, err
}

// Query picks the sources beside the host's package managers.
type Query struct {
	// ImageBuild is a build that WatchImage may have seen.
	ImageBuild string
	// Setting is the user's own list.
	Setting string
	// ReadOnly keeps what is learned out of the store.
	ReadOnly bool
}

// Current returns where packages come from. If ctx ends first, it returns what was last
// known, and the asking goes on.
func (l *Learner) Current(ctx context.Context, q Query) (all Answer) {
	var pending []chan struct{}
	for _, found := range l.finder.findAll() {
		if done := l.askIfChanged(found, q.ReadOnly); done != nil {
			pending = append(pending, done)
		}
	}
	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	own, _, _ := ParseSetting(q.Setting)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range tools {
		all.merge(l.records[t.name].Answer)
	}
	all.merge(l.records[imageSource(q.ImageBuild)].Answer)
	all.merge(own)
	return all
}

// askIfChanged returns a channel that is closed when the tool has answered, or nil if its
// last answer stands. Nobody waits for the retry of one that failed.
func (l *Learner) askIfChanged(found installation, readOnly bool) chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	source := found.tool.name
	last := l.records[source]
	changed := last.Stamp != found.stamp
	retry := !last.failedAt.IsZero() && time.Since(last.failedAt) > retryPause
	if l.asking[source] == nil && (changed || retry) {
		l.asking[source] = make(chan struct{})
		go l.ask(found, last.Answer, readOnly)
	}
	if !changed {
		return nil
	}
	return l.asking[source]
}

func (l *Learner) ask(found installation, last Answer, readOnly bool) {
	ctx, cancel := context.WithTimeout(context.Background(), askDeadline)
	defer cancel()
	source, next := found.tool.name, record{Stamp: found.stamp}
	var err error
	if next.Answer, err = found.ask(ctx, l.exposed); err != nil {
		slog.Warn("ask a package manager for its registries", "manager", source, "error", err)
		next.Answer, next.failedAt = last, time.Now()
	} else if !readOnly {
		if err := l.save(source, next); err != nil {
			slog.Warn("record a package manager's registries", "manager", source, "error", err)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records[source] = next
	close(l.asking[source])
	delete(l.asking, source)
}

func (l *Learner) save(source string, r record) error {
	data, _ := json.Marshal(r)
	return l.store.PutRegistries(source, data)
}

func imageSource(build string) string { return "image/" + build }

// WatchImage returns a writer for a tar of a built-in image's ImagePaths. No other tar
// may go there: the sources that it names are trusted. finish must be called, and records them if keep.
func (l *Learner) WatchImage(build string) (tar io.Writer, finish func(keep bool) error) {
	r, w := io.Pipe()
	read := make(chan Answer, 1)
	go func() {
		read <- readImage(r)
		_, _ = io.Copy(io.Discard, r)
	}()
	return w, func(keep bool) error {
		_ = w.Close()
		learned := record{Answer: <-read}
		if !keep {
			return nil
		}
		l.mu.Lock()
		l.records[imageSource(build)] = learned
		l.mu.Unlock()
		return l.save(imageSource(build), learned)
	}
}
