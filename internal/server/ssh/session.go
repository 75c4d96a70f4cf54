package ssh

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/link"
	"lull/internal/manager"
	"lull/internal/screen"
	"lull/internal/sshagent"
	"lull/internal/units"
)

// maxVariables bounds what a client may set before it starts a command.
const maxVariables = 256

// exitFailed is the code that OpenSSH gives for a failure that is not the command's.
const exitFailed = 255

// session is a channel that runs one command. Requests first fill in login, and then start it.
type session struct {
	*connection
	channel ssh.Channel
	login   link.Login
	started bool
	stream  *manager.Stream // nil unless the command started
}

func (c *connection) serveSession(asked ssh.NewChannel) {
	channel, requests, err := asked.Accept()
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(c.ctx)
	defer hangUp()
	s := &session{connection: c, channel: channel}
	// Programs learn from these that their user is elsewhere. There are no real addresses to give.
	s.login.Env = []string{"SSH_CLIENT=127.0.0.1 65535 22", "SSH_CONNECTION=127.0.0.1 65535 127.0.0.1 22"}
	for req := range requests {
		if s.started {
			_ = req.Reply(s.control(req) == nil, nil)
		} else if _ = req.Reply(s.prepare(req) == nil, nil); s.started {
			s.start(ctx)
		}
	}
}

// prepare takes a request that comes before the command, or names it.
func (s *session) prepare(req *ssh.Request) (err error) {
	var text struct{ Value string }
	switch req.Type {
	case "pty-req":
		var pty struct {
			Term                      string
			Cols, Rows, Width, Height uint32
			Modes                     []byte
		}
		if err = ssh.Unmarshal(req.Payload, &pty); err == nil {
			s.login.Terminal, s.login.Modes = new(sizeOf(pty.Cols, pty.Rows)), parseModes(pty.Modes)
		}
		if err == nil && pty.Term != "" {
			err = s.set("TERM", pty.Term)
		}
	case "env":
		var variable struct{ Name, Value string }
		if err = ssh.Unmarshal(req.Payload, &variable); err == nil {
			err = s.set(variable.Name, variable.Value)
		}
	case "auth-agent-req@openssh.com":
		var path string
		if path, err = s.agentSocket(); err == nil {
			err = s.set(sshagent.Variable, path)
		}
	case "shell":
		s.started = true
	case "exec":
		err = ssh.Unmarshal(req.Payload, &text)
		s.login.Line, s.started = []byte(text.Value), err == nil
	case "subsystem":
		if ssh.Unmarshal(req.Payload, &text) != nil || text.Value != "sftp" {
			return errUnsupported
		}
		s.login.SFTP, s.login.Terminal, s.started = true, nil, true
	default:
		err = s.control(req)
	}
	return err
}

func (s *session) set(name, value string) error {
	if name == "" || strings.Contains(name, "=") || len(s.login.Env) >= maxVariables {
		return errors.New("the variable cannot be set")
	}
	s.login.Env = append(s.login.Env, name+"="+value)
	return nil
}

// control takes a request about the command as it runs.
func (s *session) control(req *ssh.Request) error {
	var window struct{ Cols, Rows, Width, Height uint32 }
	var signal struct{ Name string }
	switch {
	case req.Type == "window-change" && s.login.Terminal != nil && ssh.Unmarshal(req.Payload, &window) == nil:
		if s.login.Terminal = new(sizeOf(window.Cols, window.Rows)); s.stream != nil {
			s.stream.Resize(api.TerminalSize(*s.login.Terminal))
		}
	case req.Type == "signal" && s.stream != nil && ssh.Unmarshal(req.Payload, &signal) == nil:
		s.stream.Signal(int(unix.SignalNum("SIG" + signal.Name)))
	case req.Type == "eow@openssh.com" && s.stream != nil:
		s.stream.CloseOutput()
	default:
		return errUnsupported
	}
	return nil
}

// start runs the command until it ends or ctx does, and does not wait for that.
func (s *session) start(ctx context.Context) {
	stderr := &lockedWriter{to: s.channel.Stderr()}
	stream, err := s.visit.Login(ctx, s.login, s.opts)
	if err != nil {
		go s.end(api.Exit{}, err, stderr)
		return
	}
	s.stream = stream
	go func() {
		// The command may end without reading it all.
		_, _ = pour(stream, s.channel)
		stream.CloseInput()
	}()
	go func() {
		defer stream.Close()
		exit, err := stream.Wait(ctx, manager.Output{Stdout: s.channel, Stderr: stderr, Tell: func(control api.StreamControl) {
			_, _ = io.WriteString(stderr, tell(control))
		}})
		s.end(exit, err, stderr)
	}()
}

// tell does the client's part of a bridge, since OpenSSH knows nothing of them.
func tell(control api.StreamControl) string {
	if control.OpenedLink != "" {
		return "lull: the sandbox opened " + control.OpenedLink + "\r\n"
	}
	return screen.CopySequence(control.Clipboard) + "lull: the sandbox copied " + units.FormatBytes(int64(len(control.Clipboard))) + " to your clipboard\r\n"
}

// end says how the command ended, to a client that may have left.
func (s *session) end(exit api.Exit, err error, stderr io.Writer) {
	if err != nil {
		_, _ = io.WriteString(stderr, describe(err))
		exit.ExitCode = exitFailed
	}
	_ = s.channel.CloseWrite()
	if name := unix.SignalName(unix.Signal(exit.Signal)); name != "" {
		_, _ = s.channel.SendRequest("exit-signal", false, ssh.Marshal(struct {
			Name              string
			CoreDumped        bool
			Message, Language string
		}{Name: strings.TrimPrefix(name, "SIG")}))
	}
	// OpenSSH ignores the signal, and would exit 255 where a shell gives 128+N.
	_, _ = s.channel.SendRequest("exit-status", false, binary.BigEndian.AppendUint32(nil, uint32(exit.ExitCode)))
	_ = s.channel.Close()
}

func sizeOf(cols, rows uint32) link.Size {
	return link.Size{Cols: uint16(min(cols, math.MaxUint16)), Rows: uint16(min(rows, math.MaxUint16))}
}

// parseModes reads pairs of a mode's number and its value, up to a number that has none.
func parseModes(encoded []byte) link.TerminalModes {
	const pairSize, lastWithValue = 5, 159
	modes := link.TerminalModes{}
	for ; len(encoded) >= pairSize && encoded[0] != 0 && encoded[0] <= lastWithValue; encoded = encoded[pairSize:] {
		modes[encoded[0]] = binary.BigEndian.Uint32(encoded[1:])
	}
	return modes
}

// lockedWriter lets several goroutines write to one side of a channel.
type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
