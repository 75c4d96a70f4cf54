package guest

import (
	"errors"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

const (
	// The wait before a restart doubles from firstBackoff up to maxBackoff. A run as
	// long as steadyAfter sets it back.
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	steadyAfter  = 10 * time.Second
	// killGrace is how long a process has to end by itself.
	killGrace = 10 * time.Second
)

// process is a named command, through all its runs.
type process struct {
	guest   *guest
	table   *processTable
	spec    link.Process
	log     *backlog // nil if it has a session
	session *session

	// ordering lets one order at a time stop and start the supervisor.
	ordering   sync.Mutex
	supervisor *supervisor

	// Guarded by table.mu.
	status link.Status
	child  *child
}

// supervisor runs a process again and again, as its policy says.
type supervisor struct {
	stop, stopped chan struct{}
}

// run is one life of a process.
type run struct {
	child *child
	io    *stdio
	group *taskGroup
}

func newProcess(g *guest, req *link.Spawn) *process {
	p := &process{guest: g, table: g.processes, spec: req.Process, status: link.Status{ID: req.ID}}
	if req.Terminal != nil {
		p.session = newSession(p, *req.Terminal, req.Awaited)
	} else {
		p.log = newBacklog(req.LogOffset)
	}
	return p
}

// order ends whatever a process is doing. Then it starts it, or leaves it in the phase end.
type order struct {
	start bool
	// persist makes a failure to start into a run that failed.
	persist bool
	end     link.Phase
}

func (p *process) order(o order) error {
	p.ordering.Lock()
	defer p.ordering.Unlock()
	if s := p.supervisor; s != nil {
		p.supervisor = nil
		close(s.stop)
		<-s.stopped
	}
	if !o.start {
		p.update(func(s *link.Status) {
			if s.Phase != link.Exited && s.Phase != link.Killed {
				s.Phase = o.end
			}
		})
		return nil
	}
	r, err := p.start()
	if err != nil && !o.persist {
		return err
	}
	p.supervisor = &supervisor{make(chan struct{}), make(chan struct{})}
	go p.supervise(p.supervisor, r, err)
	return nil
}

func (p *process) update(change func(*link.Status)) {
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	change(&p.status)
	if p.session != nil {
		p.session.wakeViewers()
	}
	p.table.news()
}

func (p *process) start() (*run, error) {
	cmd := p.spec.Command
	if p.session != nil {
		cmd.Terminal = new(p.session.renew())
	}
	l, group, err := p.guest.prepare(&cmd)
	if err != nil {
		return nil, err
	}
	r := new(run)
	if r.group, err = group.subgroup(); err != nil {
		return nil, err
	}
	if r.child, r.io, err = l.run(p.guest.children, r.group, &cmd, true); err != nil {
		r.group.release()
		return nil, err
	}
	p.update(func(s *link.Status) {
		if s.Phase != "" {
			s.Restarts++
		}
		p.child, s.Phase, s.PID, s.Started = r.child, link.Running, r.child.pid, time.Now().UnixMilli()
		if p.session != nil {
			p.session.connect(r.io)
		}
	})
	r.io.pump(func(_ link.Kind, data []byte) { p.write(data) }, p.session == nil)
	return r, nil
}

func (p *process) write(data []byte) {
	if p.session != nil {
		p.session.feed(data)
	} else {
		p.table.appendLog(p.log, data)
	}
}

// supervise takes over from a start that gave r or err. If it is stopped, it leaves
// the phase to whoever stopped it.
func (p *process) supervise(s *supervisor, r *run, err error) {
	defer close(s.stopped)
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		exit, stopped := p.await(r, err, s.stop)
		again := p.spec.Restart == link.RestartAlways || p.spec.Restart == link.RestartOnFailure && exit.Code != 0
		phase := link.Exited
		switch {
		case again:
			phase = link.Restarting
		case p.guest.children.isEnding():
			phase = link.Stopped
		}
		p.update(func(s *link.Status) {
			if !errors.Is(err, errEnding) {
				s.PID, s.Exit, s.Ended = 0, exit, time.Now().UnixMilli()
			}
			if !stopped {
				s.Phase = phase
			}
			if p.session != nil {
				p.session.endTalk()
			}
		})
		if r != nil {
			// What it left behind might hold a port or a lock that the next run needs. In a
			// shutdown that has had its signal, and has its own time.
			if again && !stopped && p.session == nil && !p.guest.children.isEnding() {
				p.terminate(r)
			}
			r.group.release()
		}
		if stopped || !again {
			return
		}
		if time.Since(began) >= steadyAfter {
			backoff = firstBackoff
		}
		select {
		case <-s.stop:
			return
		case <-time.After(backoff):
			r, err = p.start()
		}
	}
}

// await returns once a run has ended and its output is drained.
func (p *process) await(r *run, err error, stop <-chan struct{}) (exit *link.Exit, stopped bool) {
	if err != nil {
		failure := asStartError(strings.Join(p.spec.Argv[:min(1, len(p.spec.Argv))], ""), err)
		if message := string(failure.message()); p.session != nil {
			p.write([]byte(strings.ReplaceAll(message, "\n", "\r\n")))
		} else if !errors.Is(err, errEnding) {
			p.write([]byte(message))
		}
		return failure.exit(), false
	}
	select {
	case <-r.child.exited:
	case <-stop:
		stopped = true
		p.terminate(r)
	}
	r.io.finish()
	return exitOf(r.child.status), stopped
}

// terminate ends a run. A session is hung up, which spares what was made to outlive
// a terminal, such as a tmux server. Any other process goes with all that it started.
func (p *process) terminate(r *run) {
	children, limit := p.guest.children, time.After(killGrace)
	if p.session == nil {
		for _, pid := range r.group.members() {
			_, _ = unix.Kill(pid, unix.SIGTERM), unix.Kill(pid, unix.SIGCONT)
		}
		children.awaitEmpty(r.group, limit)
	} else {
		for _, sig := range []unix.Signal{unix.SIGHUP, unix.SIGTERM, unix.SIGCONT} {
			children.signal(r.child, sig)
		}
		select {
		case <-r.child.exited:
			return
		case <-limit:
		}
	}
	_ = r.group.kill()
	children.signal(r.child, unix.SIGKILL)
	<-r.child.exited
}

func (p *process) signal(sig unix.Signal) {
	p.table.mu.Lock()
	c := p.child
	p.table.mu.Unlock()
	if c != nil {
		p.guest.children.signal(c, sig)
	}
}
