package manager

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"lull/api"
	"lull/internal/idle"
	"lull/internal/link"
)

// A vigil is kept over each sandbox while it runs. It takes the guest's pulse, which tells
// both its health and the work that the host cannot see, and puts it away when it is idle.
type vigil struct {
	manager *Manager
	sandbox *sandbox
	life    context.Context
	end     context.CancelFunc
	// kick asks for a pulse now.
	kick chan struct{}

	// Owned by run.
	session *link.Session
	cpu     idle.CPUMeter
	// held says that the last pulse found a command or a process to stay awake for.
	held bool

	mu     sync.Mutex
	health api.Health
	// sensed is the work that the last pulse found still going on.
	sensed []string
	// beat is closed when the next pulse has been answered.
	beat     chan struct{}
	activity api.Activity // as last announced
}

const (
	// silenceLimit is how long a guest may take to answer before it is unresponsive.
	silenceLimit = 3 * time.Second
	// pulseEvery is the usual time between pulses. With many sandboxes the host as a whole takes
	// no more than one in each pulseShare, unless their idle times are short.
	pulseEvery = 2 * time.Second
	pulseShare = 300 * time.Millisecond
	// reconnectEvery paces the mending of a link, which a guest could break without end.
	reconnectEvery = 30 * time.Second
)

// beginVigil is for a sandbox that has come to run. One that a new host has found running has no session yet.
func (m *Manager) beginVigil(s *sandbox, session *link.Session) {
	v := &vigil{manager: m, sandbox: s, session: session, kick: make(chan struct{}, 1), beat: make(chan struct{}), health: api.Healthy, activity: api.Ready}
	if session == nil {
		v.health = api.Connecting
		v.prompt()
	}
	v.life, v.end = context.WithCancel(m.timers.life)
	if !s.vigil.CompareAndSwap(nil, v) {
		v.end()
		return
	}
	s.work.EndRest()
	s.work.Touch("")
	go v.run()
}

func (s *sandbox) endVigil() {
	if v := s.vigil.Swap(nil); v != nil {
		v.end()
	}
}

func (v *vigil) run() {
	v.manager.timers.vigils.Add(1)
	defer v.manager.timers.vigils.Add(-1)
	for timer := time.NewTimer(min(pulseEvery, v.nextPulse())); ; {
		select {
		case <-v.life.Done():
			return
		case <-timer.C:
		case <-v.kick:
		}
		if !v.takePulse() {
			timer.Reset(reconnectEvery)
			continue
		}
		v.announceActivity("")
		v.putAwayIfIdle()
		timer.Reset(v.nextPulse())
	}
}

// nextPulse puts one pulse shortly before the idle time is up, so that the last one sees CPU
// use that has only just begun.
func (v *vigil) nextPulse() time.Duration {
	wait := max(pulseEvery, time.Duration(v.manager.timers.vigils.Load())*pulseShare)
	limit, _, _ := v.manager.nextIdleStep(v.manager.recordOf(v.sandbox))
	if limit == 0 {
		return wait
	}
	lead, status := min(time.Second, limit/4), v.status()
	left := limit - time.Since(status.Since)
	switch wait = min(wait, limit/4); {
	case len(status.Busy) > 0 || left <= 0:
		return wait
	case left > lead*3/2:
		return min(wait, left-lead)
	}
	return left
}

// takePulse waits for as long as the guest is silent. It fails if there is no link.
func (v *vigil) takePulse() bool {
	if !v.linked() {
		return false
	}
	silent := time.AfterFunc(silenceLimit, func() {
		if v.sandbox.busyWith.Load() == nil {
			v.setHealth(api.Unresponsive)
		}
	})
	reply, err := v.session.Call(v.life, link.Request{Pulse: &struct{}{}})
	silent.Stop()
	var sensed []string
	switch {
	case errors.As(err, new(link.RefusedError)) || err == nil && reply.Pulse == nil:
		sensed = []string{"a guest too old to tell its work, until it is restarted"}
	case err != nil:
		v.setHealth(api.Disconnected)
		return false
	default:
		sensed = v.judge(reply.Pulse)
	}
	v.setHealth(api.Healthy)
	v.mu.Lock()
	defer v.mu.Unlock()
	close(v.beat)
	v.sensed, v.beat = sensed, make(chan struct{})
	return true
}

// linked finds the link, and mends one that is broken.
func (v *vigil) linked() bool {
	if v.session == nil || v.session.Err() != nil {
		v.session, _ = v.manager.reach(v.life, v.sandbox, &operation{work: func(op *operation) (err error) {
			if s := op.sandbox; v.life.Err() == nil && (s.session == nil || s.session.Err() != nil) {
				v.setHealth(api.Disconnected)
				op.limit(silenceLimit, func() { err = op.connect() })
			}
			return err
		}})
	}
	return v.session != nil
}

// judge tells the tracker of the work in a pulse, and returns that which goes on.
func (v *vigil) judge(p *link.Pulse) (sensed []string) {
	work, at := v.sandbox.work, time.Now()
	for why, age := range map[string]*time.Duration{"": p.SinceCommand, "terminal output": p.SinceOutput} {
		if age != nil {
			work.TouchAt(at.Add(-max(0, *age)), why)
		}
	}
	for _, name := range p.Commands[:min(len(p.Commands), link.MaxPulseCommands)] {
		sensed = append(sensed, fmt.Sprintf("a command in flight: %.40s", name))
	}
	for _, process := range v.sandbox.roster.All() {
		if process.Request.KeepAwake && process.State.Alive() {
			sensed = append(sensed, "a --keep-awake process: "+process.Request.Name)
		}
	}
	limit, _, _ := v.manager.nextIdleStep(v.manager.recordOf(v.sandbox))
	busy, worked := v.cpu.Read(at, p.CPU, limit)
	if worked || v.held || len(sensed) > 0 {
		work.Touch("")
	}
	if v.held = len(sensed) > 0; busy {
		sensed = append(sensed, "CPU use")
	}
	return sensed
}

// status adds what the guest has said to what the host has seen.
func (v *vigil) status() idle.Status {
	status := v.sandbox.work.Status()
	v.mu.Lock()
	defer v.mu.Unlock()
	status.Busy = append(status.Busy, v.sensed...)
	return status
}

// refresh has a pulse taken now, and reports whether it was answered within patience.
func (v *vigil) refresh(ctx context.Context, patience time.Duration) bool {
	v.mu.Lock()
	beat := v.beat
	v.mu.Unlock()
	v.prompt()
	select {
	case <-beat:
		return true
	case <-time.After(patience):
	case <-v.life.Done():
	case <-ctx.Done():
	}
	return false
}

func (v *vigil) prompt() {
	select {
	case v.kick <- struct{}{}:
	default:
	}
}
