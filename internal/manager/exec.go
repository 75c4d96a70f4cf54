package manager

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/link"
)

// Exec is a command running in a sandbox. It outlasts pauses and hibernations.
type Exec struct {
	manager  *Manager
	sandbox  *sandbox
	actor    string
	terminal bool
	timeout  time.Duration
	stream   *link.Stream
}

const maxTimeout = 365 * 24 * time.Hour

// Exec starts a command, first waking or starting the sandbox unless told not to.
// The caller must Close it.
func (m *Manager) Exec(ctx context.Context, ref string, req api.StreamRequest, actor string) (*Exec, error) {
	if len(req.Argv) == 0 {
		return nil, invalid("no command given").WithHint("lull exec NAME -- COMMAND")
	}
	if req.TimeoutMS < 0 || req.TimeoutMS > maxTimeout.Milliseconds() {
		return nil, invalid("a timeout is from 1 ms to a year").WithHint("try --timeout 30s")
	}
	if err := cmp.Or(checkArgv(req.Argv), checkEnv(req.Env), checkStrings("user or folder", []string{req.User, req.Workdir})); err != nil {
		return nil, err
	}
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	op := m.submit(s, needAwake(actor, !req.NoWake))
	if err := op.await(ctx); err != nil {
		return nil, err
	}
	e := &Exec{manager: m, sandbox: s, actor: actor, terminal: req.Terminal != nil, timeout: time.Duration(req.TimeoutMS) * time.Millisecond, stream: op.session.Open()}
	cmd := &link.Command{Argv: req.Argv, Env: envList(req.Env), User: req.User, Workdir: req.Workdir, Stdin: req.Stdin, Timeout: e.timeout}
	if t := req.Terminal; t != nil {
		cmd.Terminal = &link.Size{Cols: cmp.Or(t.Cols, 80), Rows: cmp.Or(t.Rows, 24)}
	}
	defer context.AfterFunc(ctx, e.Close)()
	// A failure to send shows in Wait.
	_ = e.stream.SendRequest(link.Request{Exec: cmd})
	return e, nil
}

// needAwake returns an operation that leaves the sandbox running and linked.
func needAwake(actor string, mayWake bool) *operation {
	return &operation{key: fmt.Sprint("awake ", mayWake), cause: byUser("exec", actor), work: func(op *operation) error {
		r := op.current()
		if r.State == api.Deleted || r.State != api.Running && !mayWake {
			return lifecycle.Refusal("run a command in", r.Name, r.State)
		}
		if err := op.apply(api.Start, r.ExitCode == nil); err != nil {
			return err
		}
		op.startFlight(api.Waking)
		if err := op.ensureSession(); err != nil {
			return explain("reach "+r.Name, err, "lull restart "+r.Name)
		}
		return nil
	}}
}

// Write sends input, and waits while the command is behind. A key typed at a
// terminal wakes a sandbox that dozes.
func (e *Exec) Write(p []byte) (int, error) {
	if e.terminal && e.dozing() {
		e.manager.submit(e.sandbox, &operation{key: "key", cause: byUser("input", e.actor), work: func(op *operation) error {
			if !e.dozing() {
				return nil
			}
			return op.apply(api.Start, false)
		}})
	}
	if err := e.stream.Send(link.KindStdin, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (e *Exec) dozing() bool {
	switch e.manager.recordOf(e.sandbox).State {
	case api.Pausing, api.Paused, api.GoingToSleep, api.Asleep, api.Hibernating, api.Hibernated:
		return true
	default:
		return false
	}
}

// CloseInput ends the command's input.
func (e *Exec) CloseInput() error { return e.stream.Send(link.KindStdinEnd, nil) }

// Signal signals the command's process group.
func (e *Exec) Signal(signal int) {
	if signal > 0 && signal <= 64 {
		e.stream.Notify(link.KindSignal, []byte{byte(signal)})
	}
}

// Resize changes the size of the command's terminal.
func (e *Exec) Resize(size api.TerminalSize) {
	if data, err := json.Marshal(link.Size(size)); err == nil {
		e.stream.Notify(link.KindResize, data)
	}
}

// Close lets go of the command. If it is still running it gets SIGHUP.
func (e *Exec) Close() { e.stream.Close() }

var errTimedOutDozing = errors.New("timed out while dozing")

// Wait copies the command's output until it ends.
func (e *Exec) Wait(ctx context.Context, stdout, stderr io.Writer) (api.Exit, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(ctx, e.Close)()
	if e.timeout > 0 {
		// The guest keeps the time, and will kill the command as it wakes.
		defer time.AfterFunc(e.timeout, func() {
			dozing := []api.State{api.Paused, api.Asleep, api.Hibernated}
			if _, err := e.manager.Wait(ctx, e.sandbox.id, dozing); err == nil {
				cancel(errTimedOutDozing)
			}
		}).Stop()
	}
	for {
		m, err := e.stream.Recv()
		switch {
		case err != nil && errors.Is(context.Cause(ctx), errTimedOutDozing):
			return api.Exit{ExitCode: link.ExitTimedOut, TimedOut: true}, nil
		case err != nil:
		case m.Kind == link.KindStdout:
			_, err = stdout.Write(m.Data)
		case m.Kind == link.KindStderr:
			_, err = stderr.Write(m.Data)
		default:
			return e.exit(m)
		}
		if err != nil {
			return api.Exit{}, err
		}
	}
}

func (e *Exec) exit(m link.Message) (api.Exit, error) {
	reply, err := link.ParseReply(m)
	if refusal, ok := errors.AsType[link.RefusedError](err); ok {
		return api.Exit{}, invalid("cannot run the command: %s", refusal).WithHint("lull exec --help")
	} else if err != nil {
		return api.Exit{}, err
	}
	if reply.Exit == nil {
		return api.Exit{}, errors.New("the guest gave no exit code")
	}
	return api.Exit{ExitCode: reply.Exit.Code, Signal: reply.Exit.Signal, TimedOut: reply.Exit.TimedOut}, nil
}
