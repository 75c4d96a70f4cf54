package manager

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"lull/api"
	"lull/internal/link"
	"lull/internal/sshagent"
	"lull/internal/unixsock"
)

// agentSocket is under /dev, which is in memory, so that it never outlives a boot.
const agentSocket = "/dev/lull-ssh-agent"

// maxAgentCallers is how many connections one sandbox may have to the host's agent.
const maxAgentCallers = 32

// agentLoan is a sandbox's use of the host's SSH agent. The running operation owns it.
type agentLoan struct {
	// session is the link on which the agent is served, until end is called.
	session *link.Session
	end     context.CancelFunc
}

// recall cuts every connection to the agent. It needs nothing of the guest.
func (l *agentLoan) recall() {
	if l.session != nil {
		l.end()
		l.session = nil
	}
}

// lendAgent serves the host's agent in the guest if the record says to, and returns what
// that adds to the environment. A failure must not stop a boot or a wake, so it is only logged.
func (op *operation) lendAgent() (env []string) {
	s, r := op.sandbox, op.current()
	if !r.SSHAgent {
		return nil
	}
	if s.agent.session != s.session {
		s.agent.recall()
		asking, cancel := op.whileAlive()
		defer cancel()
		listener, err := s.session.Listen(asking, link.Listen{Path: agentSocket, Shared: true})
		if err != nil {
			slog.Warn("forward the SSH agent", "sandbox", r.Name, "error", err)
			return nil
		}
		ctx, end := context.WithCancel(context.Background())
		s.agent.session, s.agent.end = s.session, end
		go func() {
			defer end()
			listener.Serve(ctx, make(chan struct{}, maxAgentCallers), func(guest *link.Tunnel) { relayToAgent(ctx, guest) })
		}()
	}
	return []string{sshagent.Variable + "=" + agentSocket}
}

// relayToAgent leaves a failure for the guest's program to report, as a closed connection.
func relayToAgent(ctx context.Context, guest *link.Tunnel) {
	path := os.Getenv(sshagent.Variable)
	if path == "" {
		return
	}
	agent, err := unixsock.Dial(ctx, "unix", path)
	if err != nil {
		return
	}
	defer func() { _ = agent.Close() }()
	defer context.AfterFunc(ctx, func() { _ = agent.Close() })()
	_ = sshagent.Relay(guest, agent)
}

// changeAgent applies a change of the setting. A guest that dozes hears when it next runs.
func (op *operation) changeAgent() error {
	s, r := op.sandbox, op.current()
	if s.staleEnv.Store(true); !r.SSHAgent {
		s.agent.recall()
	}
	if r.State != api.Running || s.session == nil {
		return nil
	}
	op.renewEnv()
	if r.SSHAgent && s.agent.session != s.session {
		return api.Errorf(api.CodeRefused, "the change is recorded, but %s did not take the SSH agent", r.Name).WithHint("lull restart %s", r.Name)
	}
	return nil
}

// agentProblem says why a sandbox that is to have the host's agent has none, or nothing.
func agentProblem(wanted bool) string {
	path := os.Getenv(sshagent.Variable)
	if !wanted {
		return ""
	} else if path == "" {
		return "the host has no SSH agent: it was started without " + sshagent.Variable
	} else if info, err := os.Stat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return fmt.Sprintf("the host has no SSH agent: the one at %s has gone", path)
	}
	return ""
}
