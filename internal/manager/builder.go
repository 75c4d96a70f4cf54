package manager

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"lull/api"
	"lull/internal/dockerfile"
	"lull/internal/engine"
	"lull/internal/image"
	"lull/internal/lifecycle"
	"lull/internal/link"
	"lull/internal/store"
	"lull/internal/units"
)

// builder is a sandbox that serves one step of a build. It is in none of the manager's lists and
// makes no transitions. Its record is written once, so that the next host can clear it away.
type builder struct {
	manager *Manager
	sandbox *sandbox
	session *link.Session
}

// builderName is every builder's host name.
const builderName = "lull-build"

// startBuilder boots a builder on a step, with the limits and network of r.
func (m *Manager) startBuilder(ctx context.Context, r store.Sandbox, on store.Image, forCommands bool) (dockerfile.Sandbox, error) {
	r.ID = "builder_" + image.NewID()
	r.Name, r.Builder, r.State, r.Origin, r.Engine, r.ImageBuild = r.ID, true, api.Starting, api.Stopped, m.Engines.Names()[0], on.Build
	if err := m.Store.Update(r); err != nil {
		return nil, err
	}
	m.mu.Lock()
	b := &builder{manager: m, sandbox: m.add(r, nil)}
	m.unlistBuilders()
	b.sandbox.record.Name = builderName
	m.mu.Unlock()
	var err error
	b.session, err = m.reach(ctx, b.sandbox, &operation{work: func(op *operation) error {
		op.startFlight(api.Starting)
		if err := op.engine().NewDisk(op.ctx, r.ID, on.Layers); err != nil {
			return err
		} else if !forCommands {
			return op.bootBare()
		}
		return op.boot(false)
	}})
	if err != nil {
		b.Discard()
		return nil, explain("start a sandbox for it", err, "lull doctor")
	}
	return b, nil
}

// bootBare boots a guest that is never set up, so it runs no commands and writes nothing of its own.
func (op *operation) bootBare() error {
	m, s, r := op.manager, op.sandbox, op.current()
	log, err := m.openBootLog(r, "start")
	if err != nil {
		return err
	}
	defer log.close(nil)
	machine, err := op.engine().Boot(op.ctx, specOf(r, log.console, log.step))
	if err != nil {
		return err
	}
	op.keep(machine)
	// Thawing s.machine would plug the network in.
	if err := machine.Thaw(op.ctx); err != nil {
		return err
	}
	conn, err := machine.Link(op.ctx)
	if err == nil {
		s.session, s.unlinked = link.New(), false
		s.session.Attach(conn)
	}
	return err
}

// unlistBuilders returns the builders that it takes out of the lists. It is called with m.mu
// held, or before m is shared.
func (m *Manager) unlistBuilders() (builders []*sandbox) {
	m.sandboxes = slices.DeleteFunc(m.sandboxes, func(s *sandbox) bool {
		if s.record.Builder {
			delete(m.byID, s.id)
			delete(m.byName, s.record.Name)
			builders = append(builders, s)
		}
		return s.record.Builder
	})
	return builders
}

// clearBuilders discards those that an earlier host left.
func (m *Manager) clearBuilders() error {
	m.mu.Lock()
	left := m.unlistBuilders()
	m.mu.Unlock()
	for _, s := range left {
		machine, err := m.Engines.Of(s.id).Adopt(s.id)
		if err == nil {
			s.machine, s.release = machine, func() {}
		} else if !errors.Is(err, engine.ErrNoMachine) {
			return err
		}
		(&builder{manager: m, sandbox: s}).Discard()
	}
	return nil
}

// do runs work to its end, even on a host that is closing.
func (b *builder) do(work func(*operation) error) error {
	return b.manager.submit(b.sandbox, &operation{own: true, work: work}).await(context.Background())
}

// explain gives the true reason for a call that was cut short.
func (b *builder) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	// Every operation begins by noticing a crash.
	return cmp.Or(b.do((*operation).builderCrash), err)
}

func (op *operation) builderCrash() error {
	switch r := op.current(); {
	case op.sandbox.machine != nil:
		return nil
	case r.Reason == api.ReasonOutOfMemory:
		return api.Errorf(api.CodeRefused, "it ran out of its %s of memory", units.FormatBytes(int64(r.MemoryMiB)<<20)).WithHint("add: --memory %dM", 2*r.MemoryMiB)
	}
	return errMachineDied
}

func (b *builder) Run(ctx context.Context, cmd link.Command, output io.Writer) (int, error) {
	st := &Stream{manager: b.manager, sandbox: b.sandbox, stream: openCall(ctx, b.session, link.Request{Exec: &cmd})}
	defer st.Close()
	exit, err := st.Wait(ctx, Output{Stdout: output, Stderr: output})
	if api.IsCode(err, api.CodeInvalid) {
		err = api.Errorf(api.CodeRefused, "%v", err).WithHint("check the USER and WORKDIR before that line")
	}
	return exit.ExitCode, b.explain(ctx, err)
}

func (b *builder) Change(ctx context.Context, req link.Files, input io.Reader) (link.Reply, error) {
	reply, err := openFiles(ctx, b.session, "the image", req).Finish(input)
	return reply, b.explainFiles(ctx, err)
}

func (b *builder) Read(ctx context.Context, req link.Files) (io.Reader, error) {
	output, err := openFiles(ctx, b.session, "the image that it copies from", req).Output()
	return output, b.explainFiles(ctx, err)
}

// explainFiles replaces a hint that would name the builder.
func (b *builder) explainFiles(ctx context.Context, err error) error {
	if err != nil && !api.IsCode(err, api.CodeNoSpace) {
		err = api.AsError(err).WithHint("check the paths and the owner on that line")
	}
	return b.explain(ctx, err)
}

func (b *builder) Refused(ctx context.Context) (rules []string) {
	const most = 5
	// The step has failed anyway, and this only adds to the reason.
	_ = b.sandbox.network.Log.Read(ctx, false, func(verdicts []api.Verdict) error {
		for _, v := range slices.Backward(verdicts) {
			if v.Rule != "" && len(rules) < most && !slices.Contains(rules, v.Rule) {
				rules = append(rules, v.Rule)
			}
		}
		return nil
	})
	return rules
}

func (b *builder) Seal(ctx context.Context, layer string) (bytes int64, err error) {
	err = b.do(func(op *operation) error {
		if err := op.builderCrash(); err != nil {
			return err
		}
		op.startFlight(api.Stopping)
		// Unlike a stop, this fails if the guest does not say that all is written.
		_, err := op.call(link.Request{Shutdown: &link.Shutdown{Patience: lifecycle.ShutdownPatience}})
		if err = cmp.Or(err, op.kill()); err == nil {
			bytes, err = b.manager.Engines.Of(b.sandbox.id).SealDisk(ctx, b.sandbox.id, layer)
		}
		return err
	})
	if err != nil {
		return 0, explain("keep its files", cmp.Or(context.Cause(ctx), err), "lull doctor")
	}
	return bytes, nil
}

func (b *builder) Discard() {
	err := b.do(func(op *operation) error {
		if err := op.act(lifecycle.DestroyFiles, false); err != nil {
			return err
		}
		return b.manager.Store.Drop([]string{b.sandbox.id})
	})
	if err != nil {
		slog.Warn("a builder is left for the next host to clear", "sandbox", b.sandbox.id, "error", err)
	}
}
