package roster

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"lull/api"
	"lull/internal/link"
	"lull/internal/store"
)

// saveAfter paces the writing of statuses, which a guest could change without end.
const saveAfter = time.Second

// Hooks is what a followed guest needs of its host.
type Hooks struct {
	// Open opens a link, or says why not.
	Open func(url string) error
	// CaptureEvery is how long a changed screen may go unsaved. Zero is no limit.
	CaptureEvery func() time.Duration
	// Capture is called when that time is up.
	Capture func()
}

// feed is a Follow call. Its fields are guarded by the roster's lock.
type feed struct {
	Hooks
	stream        *link.Stream
	asked, synced uint64
	capture       *time.Timer // set while a screen has changed
	opening       bool
	// full is set once the store has refused a write, so that the host's log says so once.
	full bool
}

// Follow keeps the roster up to date from the guest at the other end of session.
func (r *Roster) Follow(session *link.Session, hooks Hooks) {
	f := &feed{Hooks: hooks, stream: session.Open()}
	req := &link.Follow{LogOffsets: map[string]int64{}}
	r.mu.Lock()
	r.feed = f
	for _, e := range r.entries {
		if !e.IsSession() {
			req.LogOffsets[e.ID] = r.writer(e).End()
		}
	}
	r.mu.Unlock()
	// A failure to send shows in the first Recv.
	_ = f.stream.SendRequest(link.Request{Follow: req})
	go func() {
		for r.receive(f) == nil {
		}
		f.stream.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		if f.capture != nil {
			f.capture.Stop()
		}
		if r.feed == f {
			r.feed = nil
		}
		r.announce()
	}()
}

var errReplaced = errors.New("the roster follows another run")

func (r *Roster) receive(f *feed) error {
	m, err := f.stream.Recv()
	var chunk link.LogChunk
	var report link.Report
	if err == nil && m.Kind == link.KindLog {
		chunk, err = link.ParseLogChunk(m.Data)
	} else if err == nil {
		err = f.stream.RecvValue(m, &report, link.MaxReport)
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.feed != f {
		return errReplaced
	}
	defer r.announce()
	if e := r.byID(chunk.ID); e != nil && !e.IsSession() {
		err = r.writer(e).WriteAt(chunk.Data, chunk.Offset)
	}
	if report.Screen != nil {
		err = r.keepScreen(report.Screen)
	}
	if err != nil && !f.full {
		slog.Warn("keep a log or a screen", "sandbox", r.sandbox, "error", err)
		f.full = true
	}
	for _, status := range report.Statuses {
		r.noteStatus(f, status)
	}
	if report.Open != nil && !f.opening {
		f.opening = true
		go r.open(f, *report.Open)
	}
	f.synced = max(f.synced, min(report.Synced, f.asked))
	return nil
}

var states = map[link.Phase]api.ProcessState{
	link.Running: api.ProcessRunning, link.Restarting: api.ProcessRestarting, link.Exited: api.ProcessExited,
	link.Killed: api.ProcessKilled, link.Stopped: api.ProcessStopped,
}

func (r *Roster) noteStatus(f *feed, s link.Status) {
	e := r.byID(s.ID)
	if e == nil || states[s.Phase] == "" || !s.Exit.Valid() {
		return
	}
	e.ProcessStatus = store.ProcessStatus{
		State: states[s.Phase], Killed: e.Killed, PID: s.PID, Restarts: s.Restarts, Size: api.TerminalSize(s.Size),
		StartedAt: GuestTime(s.Started), EndedAt: GuestTime(s.Ended),
	}
	if s.Exit != nil {
		e.ExitCode = &s.Exit.Code
	}
	if e.unsaved = true; !e.State.Alive() {
		e.closeLog()
	}
	if r.saving == nil {
		r.saving = time.AfterFunc(saveAfter, r.Save)
	}
	if every := f.CaptureEvery(); s.Changed && f.capture == nil && every > 0 {
		f.capture = time.AfterFunc(every, func() {
			r.mu.Lock()
			f.capture = nil
			r.mu.Unlock()
			f.Capture()
		})
	}
}

// GuestTime turns a guest's Unix milliseconds into a time that JSON can hold.
func GuestTime(ms int64) time.Time {
	if t := time.UnixMilli(ms).UTC(); ms != 0 && t.Year() > 0 && t.Year() < 10000 {
		return t
	}
	return time.Time{}
}

// Save writes the statuses now.
func (r *Roster) Save() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.save()
}

func (r *Roster) open(f *feed, req link.Open) {
	answer := &link.Open{Serial: req.Serial}
	if err := f.Open(req.URL); err != nil {
		answer.Refusal = err.Error()
	}
	// The answer lets the guest ask again, so it must find the way open.
	r.mu.Lock()
	f.opening = false
	r.mu.Unlock()
	f.stream.NotifyValue(link.KindOrder, link.Order{Opened: answer})
}

var errNotFollowed = errors.New("the guest is not reporting")

// Sync returns once the roster has all that was true in the guest when it was called,
// and with screens, every screen.
func (r *Roster) Sync(ctx context.Context, screens bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.feed
	if len(r.entries) == 0 {
		return nil
	} else if f == nil {
		return errNotFollowed
	}
	f.asked++
	mine := f.asked
	f.stream.NotifyValue(link.KindOrder, link.Order{Sync: mine, Screens: screens})
	for f.synced < mine {
		if r.feed != f {
			return errNotFollowed
		}
		if err := r.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// await lets go of the lock until something changes.
func (r *Roster) await(ctx context.Context) error {
	changed := r.nextChange()
	r.mu.Unlock()
	defer r.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// AwaitEnd returns once p has ended for good.
func (r *Roster) AwaitEnd(ctx context.Context, p store.Process) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for e := r.byID(p.ID); e != nil && e.State.Alive(); e = r.byID(p.ID) {
		if err := r.await(ctx); err != nil {
			return err
		}
	}
	return nil
}
