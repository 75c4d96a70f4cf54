package manager

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/lifecycle"
	"lull/internal/link"
	"lull/internal/store"
)

// The steps that act on a sandbox's machine and its guest.

var errMachineDied = errors.New("the sandbox's kernel ended unexpectedly")

// maxTasks limits processes and threads, so that too many fail to start before
// they run the sandbox out of memory.
func maxTasks(memoryMiB int) int { return max(128, memoryMiB/2) }

func (op *operation) engine() engine.Engine { return op.manager.Engines.Named(op.current().Engine) }

// freeze first takes the screens and logs that are to be read while the sandbox dozes.
func (op *operation) freeze() error {
	if op.current().Origin == api.Running {
		op.syncRoster(true)
		op.sandbox.roster.Save()
	}
	return op.sandbox.machine.Freeze(op.ctx)
}

func (op *operation) save() error { return op.sandbox.machine.Save(op.ctx) }

func (op *operation) thaw() error {
	if err := op.sandbox.machine.Thaw(op.ctx); err != nil {
		return err
	}
	return op.ensureSession()
}

// kill ends the machine. The link's session stays, for a wake to carry on.
func (op *operation) kill() error {
	s := op.sandbox
	if s.machine == nil {
		return nil
	}
	// Once begun this must end, even for an operation that has been overtaken.
	ctx, cancel := context.WithTimeoutCause(context.Background(), time.Minute, errors.New("its processes outlived SIGKILL"))
	defer cancel()
	if err := s.machine.Kill(ctx); err != nil {
		return err
	}
	s.machine = nil
	s.release()
	return nil
}

func (op *operation) boot(withMain bool) error {
	if err := op.fitDisk(); err != nil {
		return err
	}
	if err := op.prepareEngine(); err != nil {
		return err
	}
	withMain = withMain && len(op.manager.mainCommand(op.current())) > 0
	op.edit(func(r *store.Sandbox) {
		if r.RunsMain = withMain; r.RunsMain {
			r.ExitCode = nil
		}
	})
	op.dropSessions()
	op.sandbox.roster.Booting()
	op.sandbox.network.Reset()
	op.sandbox.network.Cut(false)
	err := op.launch("start", op.engine().Boot)
	if err != nil {
		return errors.Join(err, op.kill())
	}
	return nil
}

// prepareEngine has the engine fetch or make what a boot lacks. That and the boot get the time that an image would.
func (op *operation) prepareEngine() error {
	m, r := op.manager, op.current()
	spec := specOf(r, nil, func(step string) {
		event := api.Event{Type: api.EventProgress, Time: now(), ID: r.ID, Name: r.Name, Message: step}
		m.preparing.Store(r.ID, event)
		m.events.publish(event)
	})
	if op.engine().Prepared(spec) {
		return nil
	}
	defer m.preparing.Delete(r.ID)
	op.startFlight(api.BuildingImage)
	return op.engine().Prepare(op.ctx, spec)
}

// launch gets a frozen machine from start and lets it run, keeping a log of the boot.
func (op *operation) launch(kind string, start func(context.Context, engine.Spec) (engine.Machine, error)) (err error) {
	m := op.manager
	limits := m.limitsOf(op.current())
	op.edit(func(r *store.Sandbox) { r.Boots, r.Limits = r.Boots+1, limits })
	r := op.current()
	log, err := m.openBootLog(r, kind)
	if err != nil {
		return err
	}
	defer func() { log.close(err) }()
	if err := op.makeRoom(kind); err != nil {
		return err
	}
	machine, err := start(op.ctx, specOf(r, log.console, log.step))
	if err != nil {
		return err
	}
	op.keep(machine)
	log.step("let it run")
	if err := op.sandbox.machine.Thaw(op.ctx); err != nil {
		return err
	}
	op.noteLaunched(kind)
	log.step("hear from the guest")
	return op.connect()
}

func specOf(r store.Sandbox, console *os.File, step func(string)) engine.Spec {
	return engine.Spec{
		ID: r.ID, Hostname: r.Name, CPUs: r.CPUs, MemoryMiB: r.MemoryMiB, MaxTasks: maxTasks(r.MemoryMiB),
		Workspace: r.Workspace, Console: console, Step: step, Local: r.Local, AllowGitHooks: r.AllowGitHooks,
	}
}

// keep makes machine the sandbox's, and has its death noticed.
func (op *operation) keep(machine engine.Machine) {
	m, s := op.manager, op.sandbox
	s.machine, s.release = &wired{Machine: machine, manager: m, sandbox: s}, m.Hold()
	s.unlinked = true
	m.heedMemory()
	go func() {
		<-machine.Done()
		// Every operation begins by noticing a crash.
		m.submit(s, &operation{own: true, work: func(*operation) error { return nil }})
	}()
}

// noticeCrash records the death of a machine that nobody killed.
func (op *operation) noticeCrash() {
	// The facts show a death before Done does.
	if s := op.sandbox; s.machine != nil && !op.engine().Facts(s.id).Alive {
		state := op.settle()
		op.move(state, byHost(op.crashReason), "")
		op.crashReason = ""
	}
}

// buryMachine lets go of a machine that has died.
func (op *operation) buryMachine() {
	machine := op.sandbox.machine
	if op.kill() != nil {
		return
	}
	if op.crashReason = api.ReasonVMCrashed; machine.OutOfMemory() {
		op.crashReason = api.ReasonOutOfMemory
	}
}

// ensureSession connects to a guest that another host started, that broke the link, or whose
// wake failed after it could no longer be undone.
func (op *operation) ensureSession() error {
	if s := op.sandbox; s.session != nil && s.session.Err() == nil && !s.unlinked {
		op.renewEnv()
		return nil
	}
	return op.connect()
}

// connect carries the link on to the running machine, and sets the guest up.
func (op *operation) connect() error {
	s, r := op.sandbox, op.current()
	conn, err := s.machine.Link(op.ctx)
	if err != nil {
		return err
	}
	fresh := s.session == nil || s.session.Err() != nil
	if fresh {
		s.session = link.New()
	}
	s.session.Attach(conn)
	s.unlinked = false
	if err := op.setUp(); err != nil {
		if fresh {
			op.endSession()
		}
		return err
	}
	if op.probeConnections(); fresh {
		op.followProcesses()
	}
	if fresh && r.RunsMain {
		go op.manager.awaitMain(s, s.session)
	}
	return nil
}

// call makes a request of the guest, and gives up if the machine dies.
func (op *operation) call(req link.Request, input ...byte) (link.Reply, error) {
	ctx, cancel := op.whileAlive()
	defer cancel()
	return op.sandbox.session.Call(ctx, req, input...)
}

// whileAlive returns the operation's context, ended also by the machine's death.
func (op *operation) whileAlive() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(op.ctx)
	go func(died <-chan struct{}) {
		select {
		case <-died:
			cancel(errMachineDied)
		case <-ctx.Done():
		}
	}(op.sandbox.machine.Done())
	return ctx, func() { cancel(nil) }
}

// endSession fails the commands that are in flight.
func (op *operation) endSession() {
	if s, name := op.sandbox, op.current().Name; s.session != nil {
		s.session.Close(api.Errorf(api.CodeCanceled, "%s ended before the command did", name).WithHint("lull history %s", name))
		s.session = nil
	}
}

// shutdown gives the programs their time to end, waking them if they doze. A
// sandbox that cannot wake, or whose guest does not answer, just stops.
func (op *operation) shutdown() error {
	m, s, r := op.manager, op.sandbox, op.current()
	const leeway = 5 * time.Second
	var err error
	op.limit(lifecycle.ShutdownGrace, func() { err = op.rouse() })
	if err == nil && s.machine != nil {
		op.limit(lifecycle.ShutdownGrace+lifecycle.ShutdownPatience+leeway, func() {
			_, err = op.call(link.Request{Shutdown: &link.Shutdown{Grace: lifecycle.ShutdownGrace, Patience: lifecycle.ShutdownPatience}})
		})
		if _, refused := errors.AsType[link.RefusedError](err); refused {
			return err
		} else if err == nil {
			// The programs' last words belong in their logs.
			op.syncRoster(false)
		}
	}
	if op.ctx.Err() != nil {
		return context.Cause(op.ctx)
	}
	if err != nil {
		slog.Warn("stopping without a clean shutdown", "sandbox", r.Name, "error", err)
	}
	if err := op.kill(); err != nil {
		return err
	}
	op.endSession()
	op.dropSessions()
	return m.Engines.Of(s.id).DropMemory(s.id)
}

// dropSessions is for a sandbox that has no programs.
func (op *operation) dropSessions() {
	op.sandbox.roster.Ended(false)
	if err := op.sandbox.roster.DropSessions(); err != nil {
		slog.Warn("forget sessions", "sandbox", op.current().Name, "error", err)
	}
}

// rouse gets a sandbox's programs running, if it has any.
func (op *operation) rouse() error {
	m, s := op.manager, op.sandbox
	switch {
	case s.machine != nil:
		return op.thaw()
	case !m.Engines.Of(s.id).Facts(s.id).Saved:
		return nil
	}
	if err := op.prepareWorkspace(); err != nil {
		return err
	}
	return op.restore()
}

func (op *operation) prepareWorkspace() error {
	if folder := op.current().Workspace; folder != "" {
		return op.manager.policy.Prepare(folder)
	}
	return nil
}

// awaitMain ends the run when the main command exits.
func (m *Manager) awaitMain(s *sandbox, session *link.Session) {
	reply, err := session.Call(context.Background(), link.Request{WaitMain: &struct{}{}})
	if err != nil || reply.Exit == nil {
		return
	}
	m.submit(s, &operation{cause: byHost(api.ReasonMainExited), work: func(op *operation) error {
		if s.session != session {
			// A stop got there first, and is what ended the command.
			return nil
		}
		rule, _ := lifecycle.Plan(api.Stop, op.current().State)
		rule.To = lifecycle.AfterMain(reply.Exit.Code)
		op.edit(func(r *store.Sandbox) { r.ExitCode = &reply.Exit.Code })
		op.enter(rule.Via)
		return op.finish(api.Stop, rule, false)
	}})
}

func envList(env map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, fmt.Sprint(name, "=", env[name]))
	}
	return list
}
