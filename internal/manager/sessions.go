package manager

import (
	"context"
	"slices"

	"lull/api"
	"lull/internal/link"
	"lull/internal/store"
)

func (s *sandbox) sessions() []store.Process {
	return slices.DeleteFunc(s.roster.All(), func(p store.Process) bool { return !p.IsSession() })
}

func (s *sandbox) liveSessions() []store.Process {
	return slices.DeleteFunc(s.sessions(), func(p store.Process) bool { return !p.State.Alive() })
}

// usualSession picks, for a request that names none, the image's own session or else the newest.
func usualSession(among []store.Process, own string) (store.Process, bool) {
	if i := slices.IndexFunc(among, func(p store.Process) bool { return p.Request.Name == own }); i >= 0 {
		return among[i], true
	} else if len(among) > 0 {
		return among[len(among)-1], true
	}
	return store.Process{}, false
}

func (m *Manager) findSession(s *sandbox, name string) (store.Process, error) {
	p, found := s.roster.Find(name)
	switch sandbox := m.recordOf(s).Name; {
	case !found:
		return p, api.Errorf(api.CodeNotFound, "%s has no session %.60q", sandbox, name).WithHint("lull sessions %s", sandbox)
	case !p.IsSession():
		return p, api.Errorf(api.CodeNotFound, "%s is a process with no terminal", name).WithHint("lull logs -f %s %s", sandbox, name)
	}
	return p, nil
}

// ownSession returns the image's own session, started if it is not alive.
func (op *operation) ownSession(size api.TerminalSize, awaited bool) (p store.Process, started bool, err error) {
	own := op.manager.sessionOf(op.current())
	if p, found := op.sandbox.roster.Find(own.Name); found && p.State.Alive() && p.IsSession() {
		return p, false, nil
	}
	own.Terminal = &size
	p, err = op.addProcess(own, awaited)
	return p, true, err
}

// Up wakes or starts a sandbox, and returns its image's own session, started if need be.
func (m *Manager) Up(ctx context.Context, ref string, size api.TerminalSize, actor string) (api.Process, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Process{}, err
	}
	var p store.Process
	_, err = m.reach(ctx, s, needAwake(use{verb: "up", doing: "bring up", rerunsMain: true}, actor, true, func(op *operation) (err error) {
		p, _, err = op.ownSession(size, false)
		return err
	}))
	if err != nil {
		return api.Process{}, err
	}
	return s.roster.Describe(p), nil
}

// Attach joins a session, first waking or starting the sandbox. The caller must Close it.
func (m *Manager) Attach(ctx context.Context, ref string, req api.AttachRequest, actor string) (*Stream, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	size, own := usualSize(req.Terminal), m.sessionOf(m.recordOf(s)).Name
	if req.Start != nil && req.Session != "" {
		return nil, invalid("session and start exclude each other").WithHint("give the new session's name in start")
	} else if req.Start != nil {
		req.Start.Terminal = &size
		err = checkProcess(*req.Start)
	} else if req.Session != "" && req.Session != own {
		_, err = m.findSession(s, req.Session)
	}
	if err != nil {
		return nil, err
	}
	var p store.Process
	var started bool
	session, err := m.reach(ctx, s, needAwake(use{verb: "attach", doing: "attach to"}, actor, true, func(op *operation) (err error) {
		var alive bool
		switch p, alive = usualSession(s.liveSessions(), own); {
		case req.Start != nil:
			p, err = op.addProcess(*req.Start, true)
			started = true
		case req.Session == own || req.Session == "" && !alive:
			p, started, err = op.ownSession(size, true)
		case req.Session != "":
			p, err = m.findSession(s, req.Session)
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	attach := &link.Attach{ID: p.ID, Size: link.Size(size), ReadOnly: req.ReadOnly, NoScrollback: req.NoScrollback, Claim: started}
	return &Stream{
		Session: p.Request.Name, manager: m, sandbox: s, actor: actor, terminal: true, noInput: req.ReadOnly, guardStdout: true, guardStderr: true,
		stream: openCall(ctx, session, link.Request{Attach: attach}), leave: []func(){s.roster.AddViewer(p), s.bridges.attend()},
	}, nil
}

// Screen returns a session's live screen, or else its saved one.
func (m *Manager) Screen(ctx context.Context, ref, name string, scrollback bool) (api.Screen, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Screen{}, err
	}
	r, live := m.recordOf(s), m.refresh(ctx, s, true)
	p, found := usualSession(s.liveSessions(), m.sessionOf(r).Name)
	if !found {
		p, found = usualSession(s.sessions(), "")
	}
	if name != "" {
		p, err = m.findSession(s, name)
	} else if !found {
		err = api.Errorf(api.CodeNotFound, "%s has no sessions", r.Name).WithHint("lull attach %s", r.Name)
	}
	if err != nil {
		return api.Screen{}, err
	}
	shown, found := s.roster.Screen(p)
	if !found {
		return shown, api.Errorf(api.CodeNotFound, "%s has no saved screen: %s is %s", p.Request.Name, r.Name, r.State).WithHint("lull attach %s %s", r.Name, p.Request.Name)
	}
	if shown.Live = live; !scrollback {
		shown.Scrollback = ""
	}
	return shown, nil
}
