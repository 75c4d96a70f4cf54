package manager

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"path"
	"slices"
	"syscall"
	"time"

	"lull/api"
	"lull/internal/link"
	"lull/internal/roster"
	"lull/internal/settings"
	"lull/internal/store"
)

// Run starts a named process, first waking or starting the sandbox.
func (m *Manager) Run(ctx context.Context, ref string, req api.ProcessRequest, actor string) (api.Process, error) {
	if err := checkProcess(req); err != nil {
		return api.Process{}, err
	}
	s, err := m.find(ref)
	if err != nil {
		return api.Process{}, err
	}
	var p store.Process
	_, err = m.reach(ctx, s, needAwake(use{verb: "run", doing: "run a process in"}, actor, true, func(op *operation) (err error) {
		p, err = op.addProcess(req, false)
		return err
	}))
	if err != nil {
		return api.Process{}, err
	}
	return s.roster.Describe(p), nil
}

// addProcess records a process and starts it. One that cannot start leaves no trace.
func (op *operation) addProcess(req api.ProcessRequest, awaited bool) (store.Process, error) {
	s, name := op.sandbox, op.current().Name
	numbered := req.Name == ""
	if numbered {
		req.Name = "shell"
		if len(req.Argv) > 0 {
			req.Name = cmp.Or(api.Legalize(path.Base(req.Argv[0])), "process")
		}
	}
	if req.Restart = cmp.Or(req.Restart, api.RestartNo); req.Terminal != nil {
		req.Terminal = new(usualSize(*req.Terminal))
	}
	p, displaced, err := s.roster.Add(req, numbered)
	if err != nil {
		return p, explain("run "+req.Name, err, "lull ps "+name)
	}
	err = op.spawn(p, link.Spawn{Awaited: awaited})
	if refusal, ok := errors.AsType[link.RefusedError](err); ok {
		displaced, err = []store.Process{p}, explainSpawn(refusal, name)
	}
	for _, old := range displaced {
		if err := s.roster.Drop(old); err != nil {
			slog.Warn("forget a process", "sandbox", name, "error", err)
		}
		_, _ = op.call(link.Request{Kill: &link.Kill{ID: old.ID, Forget: true}})
	}
	return p, err
}

func explainSpawn(refusal link.RefusedError, name string) error {
	switch refusal.Errno {
	case syscall.ENOENT, syscall.EACCES, syscall.ENOEXEC, syscall.ENOTDIR:
		return api.Errorf(api.CodeNotRunnable, "%s", refusal).WithHint("see what it has: lull files %s /usr/bin", name)
	}
	return api.Errorf(api.CodeRefused, "cannot start the process: %s", refusal).WithHint("lull run --help")
}

// spawn has the guest start p, and returns once the roster knows that it has.
func (op *operation) spawn(p store.Process, how link.Spawn) error {
	req, s := p.Request, op.sandbox
	how.Process = link.Process{
		ID: p.ID, LogOffset: s.roster.LogEnd(p), Command: link.Command{Argv: req.Argv, Env: envList(req.Env), User: req.User, Workdir: req.Workdir},
		Restart: map[api.Restarts]link.Restart{
			api.RestartOnFailure: link.RestartOnFailure, api.RestartAlways: link.RestartAlways, api.RestartUnlessStopped: link.RestartAlways,
		}[req.Restart],
	}
	if req.Terminal != nil {
		how.Terminal = new(link.Size(p.Size))
		op.line()
	}
	if _, err := op.call(link.Request{Spawn: &how}); err != nil {
		return err
	}
	op.syncRoster(false)
	return nil
}

// followProcesses joins the roster and the conversation to a new link, and starts what is due.
func (op *operation) followProcesses() {
	m, s := op.manager, op.sandbox
	s.roster.Follow(s.session, roster.Hooks{
		Open:         func(url string) error { return m.openLink(s, url) },
		CaptureEvery: func() time.Duration { return m.Settings.Duration(settings.CaptureEvery) },
		Capture:      func() { m.refresh(context.Background(), s, true) },
	})
	op.resumeConversation()
	for _, p := range s.roster.All() {
		if p.State == api.ProcessStarting {
			if err := op.spawn(p, link.Spawn{Persist: true}); err != nil {
				slog.Warn("start a process", "sandbox", op.current().Name, "process", p.Request.Name, "error", err)
			}
		}
	}
}

// syncRoster does its best: a guest that does not answer must not stop a doze.
func (op *operation) syncRoster(screens bool) {
	op.limit(answerPatience, func() { _ = op.sandbox.roster.Sync(op.ctx, screens) })
}

// refresh brings the roster up to date for a look, and reports whether it could.
func (m *Manager) refresh(ctx context.Context, s *sandbox, screens bool) bool {
	ctx, cancel := m.whileRunning(ctx, s)
	defer cancel()
	return ctx.Err() == nil && s.roster.Sync(ctx, screens) == nil
}

// Processes lists a sandbox's named processes, the oldest first.
func (m *Manager) Processes(ctx context.Context, ref string, onlySessions bool) ([]api.Process, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	m.refresh(ctx, s, false)
	list := []api.Process{}
	for _, p := range s.roster.All() {
		if p.IsSession() || !onlySessions {
			list = append(list, s.roster.Describe(p))
		}
	}
	return list, nil
}

func (m *Manager) findProcess(ref, name string) (*sandbox, store.Process, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, store.Process{}, err
	}
	p, found := s.roster.Find(name)
	if sandbox := m.recordOf(s).Name; !found {
		err = api.Errorf(api.CodeNotFound, "%s has no process or session %.60q", sandbox, name).WithHint("lull ps %s", sandbox)
	}
	return s, p, err
}

// Process describes a named process. With wait it does so once that has ended for good.
func (m *Manager) Process(ctx context.Context, ref, name string, wait bool) (api.Process, error) {
	s, p, err := m.findProcess(ref, name)
	if err != nil {
		return api.Process{}, err
	}
	if wait {
		defer m.keepAwake(s, "a wait for the end of "+name)()
		err = s.roster.AwaitEnd(ctx, p)
	} else {
		m.refresh(ctx, s, false)
	}
	return s.roster.Describe(p), err
}

// Kill ends a process and waits for that, or only sends it a signal. With forget it then
// drops the process and its log. It wakes a sandbox in which the process is alive, and
// starts none.
func (m *Manager) Kill(ctx context.Context, ref, name string, signal int, forget bool, actor string) (api.Process, error) {
	s, p, err := m.findProcess(ref, name)
	if err != nil {
		return api.Process{}, err
	}
	// Half a kill would leave a process running that the roster no longer expects to.
	ctx = context.WithoutCancel(ctx)
	alive := false
	wake := needAwake(use{verb: "kill", doing: "end a process in"}, actor, true, nil)
	session, err := m.reach(ctx, s, &operation{cause: wake.cause, work: func(op *operation) error {
		if alive = s.roster.Describe(p).State.Alive(); alive {
			if err := wake.work(op); err != nil {
				return err
			}
		}
		if signal != 0 && !alive {
			return api.Errorf(api.CodeWrongState, "%s is not running", name).WithHint("lull ps %s", op.current().Name)
		} else if signal != 0 {
			return nil
		}
		return s.roster.SetKilled(p, true)
	}})
	if err == nil && alive {
		_, err = session.Call(ctx, link.Request{Kill: &link.Kill{ID: p.ID, Signal: signal}})
		m.refresh(ctx, s, p.IsSession())
	}
	last := s.roster.Describe(p)
	if err == nil && forget {
		if err = s.roster.Drop(p); session != nil && session.Err() == nil {
			// A guest that dozes hears this when it wakes.
			go func() { _, _ = session.Call(ctx, link.Request{Kill: &link.Kill{ID: p.ID, Forget: true}}) }()
		}
	}
	return last, err
}

// RestartProcess starts a process afresh, ending it first if it is alive.
func (m *Manager) RestartProcess(ctx context.Context, ref, name, actor string) (api.Process, error) {
	s, p, err := m.findProcess(ref, name)
	if err != nil {
		return api.Process{}, err
	}
	_, err = m.reach(ctx, s, needAwake(use{verb: "run", doing: "run a process in"}, actor, true, func(op *operation) error {
		if !slices.ContainsFunc(s.roster.All(), func(other store.Process) bool { return other.ID == p.ID }) {
			// The start that this request caused has cleared it away.
			var err error
			p, err = op.addProcess(p.Request, false)
			return err
		}
		if err := s.roster.SetKilled(p, false); err != nil {
			return err
		}
		return op.spawn(p, link.Spawn{Again: true, Persist: true})
	}))
	if err != nil {
		return api.Process{}, err
	}
	return s.roster.Describe(p), nil
}

// Logs returns a function that writes a process's log: for a session, its scrollback
// and screen. A negative tail means all of it.
func (m *Manager) Logs(ctx context.Context, ref, name string, tail int, follow bool) (func(io.Writer) error, error) {
	s, p, err := m.findProcess(ref, name)
	if err != nil {
		return nil, err
	}
	isSession := p.IsSession()
	if isSession && follow {
		return nil, invalid("%s is a terminal session, which has a screen to watch and no log to follow", name).WithHint("lull attach --read-only %s %s", m.recordOf(s).Name, name)
	}
	m.refresh(ctx, s, isSession)
	return func(w io.Writer) error {
		if follow {
			defer s.bridges.attend()()
		}
		if !isSession {
			return s.roster.CopyLog(ctx, w, p, tail, follow)
		}
		shown, _ := s.roster.Screen(p)
		_, err := w.Write(roster.LastLines([]byte(shown.Scrollback+shown.Text), tail))
		return err
	}, nil
}
