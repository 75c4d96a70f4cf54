package manager

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/settings"
	"lull/internal/store"
)

// lately is how long work that is over, such as a key, still shows.
const lately = 3 * time.Second

// lookPatience is how long a look waits for a fresh pulse.
const lookPatience = 250 * time.Millisecond

// Inspect is Get with what a running guest is doing at this moment.
func (m *Manager) Inspect(ctx context.Context, ref string) (api.Sandbox, error) {
	if s, err := m.find(ref); err == nil {
		if v := s.vigil.Load(); v != nil && v.currentHealth() == api.Healthy {
			v.refresh(ctx, lookPatience)
		}
	}
	return m.Get(ctx, ref)
}

// doing returns a running sandbox's activity, the work behind it, and when it last worked.
func (v *vigil) doing(waiting bool) (activity api.Activity, work []string, since time.Time) {
	status := v.status()
	if work = status.Busy; status.Last != "" && time.Since(status.Since) < lately {
		work = append(work, status.Last)
	}
	switch {
	case waiting:
		return api.Waiting, work, status.Since
	case len(work) > 0:
		return api.Working, work, status.Since
	}
	return api.Ready, nil, status.Since
}

func (m *Manager) describeLiveness(s *sandbox, r store.Sandbox, view *api.Sandbox) {
	l := &view.Liveness
	if view.ShutdownAfter = r.ShutdownAfter; r.State != api.Deleted {
		l.WakeAt = r.WakeAt
	}
	switch v := s.vigil.Load(); {
	case r.State == api.Running && v != nil:
		var since time.Time
		l.Health = v.currentHealth()
		if l.Activity, l.KeptAwakeBy, since = v.doing(r.Waiting); len(l.KeptAwakeBy) == 0 {
			l.IdleSince = since.UTC()
			l.DozesAt, l.ShutdownAt = after(l.IdleSince, m.dozeLimit(r)), after(l.IdleSince, m.shutdownLimit(r))
		}
	case r.State == api.Running && m.sizes.observing:
		l.Health = api.Disconnected
	case r.State == api.Running:
		l.Activity, l.Health = api.Ready, api.Healthy
	case lifecycle.Live(r.State):
		if l.IdleSince = dozingSince(r); r.Waiting {
			l.Activity = api.Waiting
		}
		l.ShutdownAt = after(l.IdleSince, m.shutdownLimit(r))
	}
}

// announceActivity tells of a change, if there has been one. needs is what an agent waits for.
func (v *vigil) announceActivity(needs string) {
	activity, _, _ := v.doing(v.manager.recordOf(v.sandbox).Waiting)
	v.mu.Lock()
	changed := v.activity != activity
	v.activity = activity
	v.mu.Unlock()
	if changed {
		v.manager.publishAbout(v.sandbox, api.Event{Type: api.EventActivity, Activity: activity, Message: needs})
	}
}

func (m *Manager) publishAbout(s *sandbox, event api.Event) {
	event.Time, event.ID, event.Name = now(), s.id, m.recordOf(s).Name
	m.events.publish(event)
}

// agentWork is what a sandbox's agent has said of its own work.
type agentWork struct {
	mu sync.Mutex
	// done ends the wait for its turn. It is nil between turns.
	done    func()
	notices *rate.Limiter
}

// agentChanged is told what a sandbox's agent, or a program that stands for one, is now doing.
// An empty activity means that it has gone.
func (m *Manager) agentChanged(s *sandbox, activity api.Activity, needs string) {
	s.setAgentWorking(activity == api.Working)
	var wasWaiting bool
	m.edit(s, func(r *store.Sandbox) { wasWaiting, r.Waiting = r.Waiting, activity == api.Waiting })
	needs = oneLine(needs)
	if v := s.vigil.Load(); v != nil {
		s.work.Touch("")
		v.announceActivity(needs)
	}
	if activity == api.Waiting && !wasWaiting {
		m.notify(s, needs)
	}
}

func (s *sandbox) setAgentWorking(working bool) {
	a := &s.agentWork
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.done != nil {
		a.done()
	}
	if a.done = nil; working {
		a.done = s.work.Await("its agent's turn")
	}
}

// oneLine makes a guest's text short, and safe to show.
func oneLine(text string) string {
	words := strings.FieldsFunc(fmt.Sprintf("%.200s", text), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.Join(words, " ")
}

const notifyTimeout = time.Minute

// notify runs the user's command. The guest's words reach it as part of one argument, after the name.
func (m *Manager) notify(s *sandbox, needs string) {
	command, name, a := m.Settings.Text(settings.NotifyCommand), m.recordOf(s).Name, &s.agentWork
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.notices == nil {
		a.notices = rate.NewLimiter(rate.Every(10*time.Second), 3)
	}
	if command == "" || !a.notices.Allow() {
		return
	}
	text := strings.TrimSuffix(name+" is waiting for you: "+needs, ": ")
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command+` "$1"`, "lull", text)
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), "LULL_SANDBOX="+name), &syscall.SysProcAttr{Setsid: true}
		if err := cmd.Run(); err != nil {
			slog.Warn("run "+settings.NotifyCommand, "error", err)
		}
	}()
}
