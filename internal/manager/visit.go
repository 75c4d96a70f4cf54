package manager

import (
	"context"
	"errors"
	"time"

	"lull/api"
	"lull/internal/link"
)

// Visit is what one SSH connection can do in a sandbox. It outlasts pauses and
// hibernations, and ends with the sandbox's programs.
type Visit struct {
	manager *Manager
	sandbox *sandbox
	actor   string
	session *link.Session

	// These are set by Enter.
	user  string
	entry *link.Stream
}

// visitPatience is how long a running guest has to find a user or to listen.
const visitPatience = 30 * time.Second

// Visit wakes or starts a sandbox. The caller must Enter before anything else, and Close.
func (m *Manager) Visit(ctx context.Context, ref, actor string) (*Visit, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	session, err := m.reach(ctx, s, needAwake(use{verb: "ssh", doing: "connect to"}, actor, true, nil))
	if err != nil {
		return nil, err
	}
	return &Visit{manager: m, sandbox: s, actor: actor, session: session}, nil
}

// Enter makes it the visit of one of the guest's users.
func (v *Visit) Enter(ctx context.Context, user string) (err error) {
	if v.user = user; user == api.ImageUser {
		v.user = ""
	}
	v.wakeForUser()
	ctx, cancel := patiently(ctx)
	defer cancel()
	v.entry, err = v.session.Visit(ctx, link.Visit{User: v.user})
	if name := v.name(); v.user != "" && errors.As(err, new(link.RefusedError)) {
		return api.Errorf(api.CodeRefused, "cannot log in to %s: %s", name, err).WithHint("lull exec %s -- cat /etc/passwd", name)
	} else if err != nil {
		return explain("log in to "+name, err, "lull repair "+name)
	}
	return nil
}

func patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, visitPatience, api.Errorf(api.CodeTimeout, "its guest did not answer within %v", visitPatience))
}

func (v *Visit) name() string { return v.manager.recordOf(v.sandbox).Name }

// Done is closed when the sandbox's programs have ended, or the host is leaving them.
func (v *Visit) Done() <-chan struct{} { return v.entry.Done() }

// Close ends the visit, but not what it opened.
func (v *Visit) Close() {
	if v.entry != nil {
		v.entry.Close()
	}
}

// Login starts a command as the visit's user. Output to a terminal is guarded whatever
// opts says. The caller must Close it.
func (v *Visit) Login(ctx context.Context, login link.Login, opts api.SSHOptions) (*Stream, error) {
	if err := errors.Join(checkStrings("command", []string{string(login.Line)}), checkStrings("environment", login.Env)); err != nil {
		return nil, err
	}
	if op := v.wakeForUser(); op != nil {
		if err := op.await(ctx); err != nil {
			return nil, err
		}
	}
	login.User, login.Stdin, login.NoHangUp = v.user, true, true
	st := &Stream{manager: v.manager, sandbox: v.sandbox, actor: v.actor, inputWakes: true, terminal: login.Terminal != nil}
	if st.terminal {
		login.Terminal = new(link.Size(usualSize(api.TerminalSize(*login.Terminal))))
	}
	if !login.SFTP {
		st.guardStdout, st.guardStderr = st.terminal || opts.GuardStdout, st.terminal || opts.GuardStderr
		st.leave = []func(){v.sandbox.bridges.attend()}
	}
	st.stream = openCall(ctx, v.session, link.Request{Login: &login})
	return st, nil
}

// Dial opens a connection from inside the guest. That is traffic too.
func (v *Visit) Dial(ctx context.Context, d link.Dial) (Tunnel, error) {
	m, s := v.manager, v.sandbox
	if err := m.checkAutoWake("connect to", m.recordOf(s)); err != nil {
		return Tunnel{}, err
	}
	defer m.keepAwake(s, "traffic")()
	m.wakeForTraffic(s)
	tunnel, err := v.session.Dial(ctx, d)
	if err != nil {
		return Tunnel{}, err
	}
	return m.watchTunnel(s, tunnel, uint16(d.Port)), nil
}

// Accepted makes traffic of a connection that a program has made to one of the visit's listeners.
func (v *Visit) Accepted(tunnel *link.Tunnel) Tunnel {
	m, s := v.manager, v.sandbox
	return Tunnel{tunnel, s.work.Outbound("an SSH forward"), func() { m.wakeForTraffic(s) }}
}

// Listen takes connections inside the guest, for the visit's user.
func (v *Visit) Listen(ctx context.Context, l link.Listen) (*link.Listener, error) {
	v.wakeForUser()
	ctx, cancel := patiently(ctx)
	defer cancel()
	l.User = v.user
	return v.session.Listen(ctx, l)
}

// wakeForUser returns nil if the sandbox does not doze.
func (v *Visit) wakeForUser() *operation {
	defer v.sandbox.work.Touch("")
	if !v.manager.dozing(v.sandbox) {
		return nil
	}
	return v.manager.wakeForKey(v.sandbox, v.actor)
}
