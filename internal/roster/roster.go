// Package roster is the host's account of one sandbox's named processes and terminal
// sessions: what was asked for, and what the guest last said of each, with its log or
// its screen. Looks read this and never need the guest.
//
// Nothing that a guest sends names a file. It gives an id, which must be one of the
// roster's own.
package roster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"lull/api"
	"lull/internal/logfile"
	"lull/internal/store"
)

// Roster may be called concurrently.
type Roster struct {
	store        *store.Store
	sandbox, dir string

	mu      sync.Mutex
	entries []*entry // the oldest first
	// changed is closed at the next change of any status or log, if anyone waits.
	changed chan struct{}
	// saving is set while a write of the statuses is due.
	saving *time.Timer
	feed   *feed
}

type entry struct {
	store.Process
	viewers int
	unsaved bool
	log     *logfile.Writer // nil until it is needed
	screen  *savedScreen    // the latest, if it could not be saved
}

// New returns the roster of a sandbox whose logs and screens are in dir.
func New(db *store.Store, sandbox, dir string, known []store.Process) *Roster {
	r := &Roster{store: db, sandbox: sandbox, dir: dir}
	for _, p := range known {
		r.entries = append(r.entries, &entry{Process: p})
	}
	return r
}

// Lasting reports whether p starts again at its sandbox's next start.
func Lasting(p store.Process) bool {
	return p.Request.Restart == api.RestartAlways || p.Request.Restart == api.RestartUnlessStopped && !p.Killed
}

func (r *Roster) byID(id string) *entry {
	if i := slices.IndexFunc(r.entries, func(e *entry) bool { return e.ID == id }); i >= 0 {
		return r.entries[i]
	}
	return nil
}

func (r *Roster) byName(name string) *entry {
	for _, e := range slices.Backward(r.entries) {
		if e.Request.Name == name {
			return e
		}
	}
	return nil
}

// Find returns the process of that name.
func (r *Roster) Find(name string) (store.Process, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.byName(name); e != nil {
		return e.Process, true
	}
	return store.Process{}, false
}

// All returns every process, the oldest first.
func (r *Roster) All() (all []store.Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		all = append(all, e.Process)
	}
	return all
}

// Describe returns p as it is now, or as given if it has been dropped.
func (r *Roster) Describe(p store.Process) api.Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	var viewers int
	if e := r.byID(p.ID); e != nil {
		p, viewers = e.Process, e.viewers
	}
	v := api.Process{
		Name: p.Request.Name, Argv: append([]string{}, p.Request.Argv...), User: p.Request.User, Workdir: p.Request.Workdir,
		Restart: p.Request.Restart, KeepAwake: p.Request.KeepAwake, State: p.State, PID: p.PID, ExitCode: p.ExitCode,
		Restarts: p.Restarts, Viewers: viewers, StartedAt: p.StartedAt, EndedAt: p.EndedAt,
	}
	if p.IsSession() {
		v.Terminal = &p.Size
	}
	return v
}

// Add records a process that is about to start. With numbered, a name that is in use
// gets a number. It also returns the ended processes that the caller is to Drop once the
// new one has started: one of the same name, or the oldest if there are too many.
func (r *Roster) Add(req api.ProcessRequest, numbered bool) (p store.Process, displaced []store.Process, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n, base := 2, req.Name; ; n++ {
		e := r.byName(req.Name)
		if e == nil {
			break
		} else if !e.State.Alive() && (!numbered || !Lasting(e.Process)) {
			displaced = append(displaced, e.Process)
			break
		} else if !numbered {
			return p, nil, api.Errorf(api.CodeExists, "%s is already %s", req.Name, e.State)
		}
		req.Name = fmt.Sprintf("%.36s-%d", base, n)
	}
	if len(r.entries)-len(displaced) >= api.MaxProcesses {
		i := slices.IndexFunc(r.entries, func(e *entry) bool { return !e.State.Alive() && !Lasting(e.Process) })
		if i < 0 {
			return p, nil, api.Errorf(api.CodeRefused, "a sandbox has at most %d named processes and sessions", api.MaxProcesses)
		}
		displaced = append(displaced, r.entries[i].Process)
	}
	p = store.Process{ID: strings.ToLower(rand.Text()[:12]), Sandbox: r.sandbox, Request: req}
	if p.State = api.ProcessStarting; req.Terminal != nil {
		p.Size = *req.Terminal
	}
	if err := r.store.AddProcesses([]store.Process{p}, Lasting(p)); err != nil {
		return p, nil, err
	}
	r.entries = append(r.entries, &entry{Process: p})
	return p, displaced, nil
}

// Adopt records the processes of another sandbox, or of another time, as this one's.
func (r *Roster) Adopt(processes []store.Process) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.feed, processes = nil, slices.Clone(processes)
	for i := range processes {
		processes[i].Sandbox = r.sandbox
		r.entries = append(r.entries, &entry{Process: processes[i]})
	}
	return r.store.AddProcesses(processes, slices.ContainsFunc(processes, Lasting))
}

// AddViewer counts a viewer of p until leave is first called.
func (r *Roster) AddViewer(p store.Process) (leave func()) {
	count := func(change int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if e := r.byID(p.ID); e != nil {
			e.viewers += change
		}
	}
	count(1)
	return sync.OnceFunc(func() { count(-1) })
}

// SetKilled records, durably where that matters, whether the user has killed p.
func (r *Roster) SetKilled(p store.Process, killed bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.byID(p.ID)
	if e == nil || e.Killed == killed {
		return nil
	}
	p = e.Process
	if p.Killed = killed; killed && p.State == api.ProcessStopped {
		p.State = api.ProcessKilled
	}
	if err := r.store.UpdateProcesses(r.sandbox, []store.Process{p}, nil, p.Request.Restart == api.RestartUnlessStopped); err != nil {
		return err
	}
	e.Process = p
	return nil
}

// Drop forgets a process, with its log or its screen.
func (r *Roster) Drop(p store.Process) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.drop(func(e *entry) bool { return e.ID == p.ID }, Lasting(p))
}

// Clear forgets everything.
func (r *Roster) Clear() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.drop(func(*entry) bool { return true }, false), os.RemoveAll(r.dir))
}

func (r *Roster) drop(chosen func(*entry) bool, synced bool) error {
	var ids []string
	for _, e := range r.entries {
		if chosen(e) {
			ids = append(ids, e.ID)
		}
	}
	if err := r.store.UpdateProcesses(r.sandbox, nil, ids, synced); err != nil {
		return err
	}
	r.entries = slices.DeleteFunc(r.entries, func(e *entry) bool {
		if chosen(e) {
			e.closeLog()
			_ = os.RemoveAll(r.path(e))
		}
		return chosen(e)
	})
	r.announce()
	return nil
}

// path is a session's saved screen, or the folder of any other process's log.
func (r *Roster) path(e *entry) string {
	if e.IsSession() {
		return filepath.Join(r.dir, e.ID+".screen")
	}
	return filepath.Join(r.dir, e.ID)
}

// Ended is told that the sandbox has no programs, however that came about. It keeps
// screens, which after a crash show what was going on. It writes nothing if observing.
func (r *Roster) Ended(observing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.feed = nil
	for _, e := range r.entries {
		if e.closeLog(); e.State.Alive() {
			e.State, e.PID, e.ExitCode, e.unsaved = api.ProcessStopped, 0, nil, true
		}
	}
	if !observing {
		r.save()
	}
	r.announce()
}

// DropSessions deletes every saved screen, and forgets the sessions that will not start again.
func (r *Roster) DropSessions() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if e.IsSession() {
			e.screen = nil
			_ = os.Remove(r.path(e))
		}
	}
	return r.drop(func(e *entry) bool { return e.IsSession() && !Lasting(e.Process) }, false)
}

// Booting marks the processes that a start brings back as starting.
func (r *Roster) Booting() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if Lasting(e.Process) {
			e.ProcessStatus, e.unsaved = store.ProcessStatus{State: api.ProcessStarting, Size: e.Size}, true
		}
	}
	r.save()
}

// save writes the statuses that have changed.
func (r *Roster) save() {
	if r.saving != nil {
		r.saving.Stop()
		r.saving = nil
	}
	var changed []store.Process
	for _, e := range r.entries {
		if e.unsaved {
			changed, e.unsaved = append(changed, e.Process), false
		}
	}
	if err := r.store.UpdateProcesses(r.sandbox, changed, nil, false); err != nil {
		slog.Warn("record processes", "sandbox", r.sandbox, "error", err)
	}
}

func (r *Roster) announce() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

func (r *Roster) nextChange() <-chan struct{} {
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	return r.changed
}
