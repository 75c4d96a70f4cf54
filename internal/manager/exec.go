package manager

import (
	"cmp"
	"context"
	"time"

	"lull/api"
	"lull/internal/link"
)

const maxTimeout = 365 * 24 * time.Hour

// Exec starts a command, first waking or starting the sandbox unless told not to.
// The caller must Close it.
func (m *Manager) Exec(ctx context.Context, ref string, req api.StreamRequest, actor string) (_ *Stream, err error) {
	defer m.timed("exec", &err)()
	if len(req.Argv) == 0 {
		return nil, invalid("no command given").WithHint("lull exec NAME -- COMMAND")
	}
	if req.TimeoutMS < 0 || req.TimeoutMS > maxTimeout.Milliseconds() {
		return nil, invalid("a timeout is from 1 ms to a year").WithHint("try --timeout 30s")
	}
	if err := checkCommand(req.Argv, req.Env, req.User, req.Workdir); err != nil {
		return nil, err
	}
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	session, err := m.reach(ctx, s, needAwake(use{verb: "exec", doing: "run a command in"}, actor, !req.NoWake, nil))
	if err != nil {
		return nil, err
	}
	st := &Stream{
		manager: m, sandbox: s, actor: actor, terminal: req.Terminal != nil, noInput: !req.Stdin,
		guardStdout: req.GuardStdout, guardStderr: req.GuardStderr,
		timeout: time.Duration(req.TimeoutMS) * time.Millisecond, leave: []func(){s.bridges.attend()},
	}
	cmd := &link.Command{Argv: req.Argv, Env: envList(req.Env), User: req.User, Workdir: req.Workdir, Stdin: req.Stdin, Timeout: st.timeout}
	if req.Terminal != nil {
		cmd.Terminal = new(link.Size(usualSize(*req.Terminal)))
	}
	st.stream = openCall(ctx, session, link.Request{Exec: cmd})
	return st, nil
}

// openCall sends a request. A failure to send shows when the stream is read.
func openCall(ctx context.Context, session *link.Session, req link.Request) *link.Stream {
	stream := session.Open()
	defer context.AfterFunc(ctx, stream.Close)()
	_ = stream.SendRequest(req)
	return stream
}

// usualSize fills in what a client could not tell of its terminal.
func usualSize(size api.TerminalSize) api.TerminalSize {
	return api.TerminalSize{Cols: cmp.Or(size.Cols, 80), Rows: cmp.Or(size.Rows, 24)}
}
