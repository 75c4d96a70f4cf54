package manager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/lifecycle"
	"lull/internal/settings"
	"lull/internal/store"
)

// bootLog times one start or wake, and holds the file for its console.
type bootLog struct {
	manager *Manager
	id      string
	boot    store.Boot
	console *os.File
	began   time.Time
	stepped time.Time
}

func (m *Manager) consolePath(id string, serial int) string {
	return filepath.Join(m.Home.Consoles(id), fmt.Sprint(serial, ".log"))
}

func (m *Manager) openBootLog(r store.Sandbox, kind string) (*bootLog, error) {
	if err := os.MkdirAll(m.Home.Consoles(r.ID), 0o700); err != nil {
		return nil, err
	}
	console, err := os.OpenFile(m.consolePath(r.ID, r.Boots), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	now := time.Now()
	return &bootLog{manager: m, id: r.ID, console: console, began: now, boot: store.Boot{Serial: r.Boots, Boot: api.Boot{Kind: kind, Time: now.UTC()}}}, err
}

func millisecondsSince(t time.Time) float64 { return float64(time.Since(t).Microseconds()) / 1000 }

func (l *bootLog) step(name string) {
	l.endStep(nil)
	l.boot.Steps, l.stepped = append(l.boot.Steps, api.Step{Name: name}), time.Now()
}

func (l *bootLog) endStep(err error) {
	if n := len(l.boot.Steps); n > 0 {
		l.boot.Steps[n-1].Milliseconds = millisecondsSince(l.stepped)
		if err != nil {
			l.boot.Steps[n-1].Error = err.Error()
		}
	}
}

// close records the boot, which ended with err, and drops the oldest.
func (l *bootLog) close(err error) {
	_ = l.console.Close()
	l.endStep(err)
	l.boot.OK, l.boot.Milliseconds = err == nil, millisecondsSince(l.began)
	m := l.manager
	keep := m.Settings.Int(settings.BootLogsKept)
	if err := m.Store.AddBoot(l.id, l.boot, keep); err != nil {
		slog.Warn("record a boot", "sandbox", l.id, "error", err)
	}
	for serial := l.boot.Serial - keep; serial > 0 && os.Remove(m.consolePath(l.id, serial)) == nil; {
		serial--
	}
}

// Boots returns a sandbox's kept boots, the latest first.
func (m *Manager) Boots(ref string) ([]api.Boot, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	kept, err := m.Store.Boots(s.id)
	boots := make([]api.Boot, len(kept))
	for i, b := range kept {
		boots[i] = b.Boot
	}
	return boots, err
}

// Console returns a function that writes the console of a kept boot; 1 is the
// latest. With follow it goes on, through later wakes, until the run ends or ctx does.
func (m *Manager) Console(ctx context.Context, ref string, number int, follow bool) (func(io.Writer) error, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	boots, err := m.Store.Boots(s.id)
	if err != nil {
		return nil, err
	}
	r := m.recordOf(s)
	t := &tail{manager: m, id: s.id, serial: 1}
	switch {
	case number >= 1 && number <= len(boots):
		t.serial = boots[number-1].Serial
	case len(boots) > 0:
		return nil, api.Errorf(api.CodeNotFound, "%s has boots 1 to %d, not %d", r.Name, len(boots), number).WithHint("lull console %s --list", r.Name)
	case !follow || !lifecycle.InFlight(r.State):
		return nil, api.Errorf(api.CodeNotFound, "%s has no kept boots", r.Name).WithHint("lull start %s", r.Name)
	}
	if !follow {
		return t.copyNew, nil
	}
	return func(w io.Writer) error { return t.follow(ctx, s, w) }, nil
}

// tail reads consoles from where it left off.
type tail struct {
	manager *Manager
	id      string
	serial  int
	offset  int64
}

func (t *tail) copyNew(w io.Writer) error {
	f, err := os.Open(t.manager.consolePath(t.id, t.serial))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() < t.offset {
		t.offset = min(max(0, t.offset-engine.MaxConsole/2), info.Size())
	}
	n, err := io.Copy(w, io.NewSectionReader(f, t.offset, info.Size()-t.offset))
	t.offset += n
	return err
}

func (t *tail) follow(ctx context.Context, s *sandbox, w io.Writer) error {
	m := t.manager
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer func() { _ = watcher.Close() }()
	if err := errors.Join(os.MkdirAll(m.Home.Consoles(s.id), 0o700), watcher.Add(m.Home.Consoles(s.id))); err != nil {
		return err
	}
	changes := m.events.subscribe(ctx, s.id)
	for open := true; open; {
		state := m.recordOf(s).State
		_, noNext := os.Stat(m.consolePath(s.id, t.serial+1))
		if err := t.copyNew(w); err != nil {
			return err
		}
		if noNext == nil {
			t.serial, t.offset = t.serial+1, 0
			continue
		}
		if !lifecycle.Live(state) && !lifecycle.InFlight(state) {
			break
		}
		select {
		case <-watcher.Events:
		case err := <-watcher.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return err
			}
		case _, open = <-changes:
		}
	}
	return nil
}
