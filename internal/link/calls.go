package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"
	"time"
)

// Version is the revision of this package's calls. A guest keeps its build for
// as long as it runs or dozes, so calls may be added but never changed.
const Version = 2

// Kind says what a message holds.
type Kind byte

// A stream opens with a Request, sent as a value. The guest's last message is a
// KindReply.
const (
	KindValue    Kind = iota + 1 // part of a JSON value
	KindValueEnd                 // empty
	KindReply                    // a JSON Reply
	KindStdin                    // bytes
	KindStdinEnd                 // empty
	KindStdout                   // bytes
	KindStderr                   // bytes
	KindSignal                   // notice: one byte, the signal's number
	KindResize                   // notice to a command, or message to a session: a JSON Size
	KindLog                      // a LogChunk
	KindRedraw                   // empty: the viewer wants the whole screen again
	KindOrder                    // notice: a JSON Order
	KindBegun                    // empty: the call is accepted, and its data follows
	KindUnread                   // notice: nobody reads the command's standard output any more
)

// Request holds exactly one call.
type Request struct {
	Setup    *Setup    `json:"setup,omitempty"`
	Exec     *Command  `json:"exec,omitempty"`
	WaitMain *struct{} `json:"wait_main,omitempty"`
	Shutdown *Shutdown `json:"shutdown,omitempty"`
	Youngest *struct{} `json:"youngest,omitempty"`
	Pulse    *struct{} `json:"pulse,omitempty"`

	Spawn  *Spawn  `json:"spawn,omitempty"`
	Kill   *Kill   `json:"kill,omitempty"`
	Attach *Attach `json:"attach,omitempty"`
	Follow *Follow `json:"follow,omitempty"`
	Files  *Files  `json:"files,omitempty"`

	Converse *Converse `json:"converse,omitempty"`

	Connections *struct{} `json:"connections,omitempty"`
	Dial        *Dial     `json:"dial,omitempty"`
	Listen      *Listen   `json:"listen,omitempty"`
	Accept      *Accept   `json:"accept,omitempty"`
	Visit       *Visit    `json:"visit,omitempty"`
	Login       *Login    `json:"login,omitempty"`
}

// Setup readies the guest after a boot or a wake. It can be repeated.
type Setup struct {
	// ID is the sandbox's. It changes only for a fork.
	ID       string `json:"id,omitempty"`
	Hostname string `json:"hostname"`
	// Env is the environment that every command starts from.
	Env []string `json:"env"`
	// MaxTasks limits processes and threads together.
	MaxTasks int `json:"max_tasks"`
	// Fittings are put right if they differ.
	Fittings *Fittings `json:"fittings,omitempty"`
	// Resolver is the address of the name server. A boot heeds only the first.
	Resolver string `json:"resolver,omitempty"`
	// Main is started, writing to the console, unless this boot has started it.
	Main  []string `json:"main,omitempty"`
	Image Image    `json:"image,omitzero"`
	// AgentFiles are put right if they differ. One that is no longer among them is removed.
	AgentFiles []AgentFile `json:"agent_files,omitempty"`
	// Share is set if there is a shared folder. A boot heeds only the first.
	Share *Share `json:"share,omitempty"`
}

// Fittings is what a guest's files take from its host.
type Fittings struct {
	// Zone is the time zone's name, or empty if it has none. ZoneData is its TZif file.
	Zone     string `json:"zone,omitempty"`
	ZoneData []byte `json:"zone_data,omitempty"`
	Sudo     bool   `json:"sudo,omitempty"`
	// TrustSum names the host's CA certificates. A guest that lacks them does no
	// more than reply WantsTrust, and the host repeats the Setup with them as its input.
	TrustSum     string `json:"trust_sum,omitempty"`
	TrustFollows bool   `json:"trust_follows,omitempty"`
}

// TrustBundle is the guest's file of CA certificates.
const TrustBundle = "/etc/ssl/certs/ca-certificates.crt"

// Command is a program to run. With a terminal, no Argv means the user's shell.
type Command struct {
	Argv     []string      `json:"argv"`
	Env      []string      `json:"env,omitempty"`
	User     string        `json:"user,omitempty"`
	Workdir  string        `json:"workdir,omitempty"`
	Stdin    bool          `json:"stdin,omitempty"`
	Terminal *Size         `json:"terminal,omitempty"`
	Timeout  time.Duration `json:"timeout,omitempty"`

	Modes TerminalModes `json:"modes,omitempty"`
	// NoHangUp has a caller that leaves close the command's pipes, in place of sending SIGHUP.
	NoHangUp bool `json:"no_hang_up,omitempty"`
}

// Size is a terminal's size in cells.
type Size struct {
	Cols uint16 `json:"cols"`
	Rows uint16 `json:"rows"`
}

// Shutdown ends every process: SIGTERM, then SIGKILL after Grace. It fails if
// any is left after Patience more.
type Shutdown struct {
	Grace    time.Duration `json:"grace"`
	Patience time.Duration `json:"patience"`
}

// Reply ends a call.
type Reply struct {
	// Error says why the guest could not do what was asked.
	Error string `json:"error,omitempty"`
	// Errno is the system's number for Error, if it has one.
	Errno      int   `json:"errno,omitempty"`
	Version    int   `json:"version,omitempty"`
	WantsTrust bool  `json:"wants_trust,omitempty"`
	Exit       *Exit `json:"exit,omitempty"`
	// Age answers Youngest: that of the newest program, if there is any.
	Age   *time.Duration `json:"age,omitempty"`
	Pulse *Pulse         `json:"pulse,omitempty"`
	Entry *Entry         `json:"entry,omitempty"`
	Tally *Tally         `json:"tally,omitempty"`
}

// Exit is how a command ended. Code follows the shell: 124 timed out, 126 not
// runnable, 127 not found, 128+N signal N.
type Exit struct {
	Code     int  `json:"code"`
	Signal   int  `json:"signal,omitempty"`
	TimedOut bool `json:"timed_out,omitempty"`
}

// Valid reports whether e is nil, or is an exit that a command could have.
func (e *Exit) Valid() bool {
	return e == nil || e.Code >= 0 && e.Code <= 255 && e.Signal >= 0 && e.Signal <= 64
}

// Exit codes that the guest gives for a command.
const (
	ExitTimedOut    = 124
	ExitNotRunnable = 126
	ExitNotFound    = 127
)

// RefusedError is the guest's own word that a call failed. It is untrusted.
type RefusedError struct {
	Text  string
	Errno syscall.Errno
}

func (e RefusedError) Error() string { return e.Text }

// maxRequest is far more than the largest that a host sends.
const maxRequest = 64 << 20

// SendRequest opens a call on the stream.
func (st *Stream) SendRequest(req Request) error { return st.SendValue(req) }

// RecvRequest reads the call that opens the stream.
func (st *Stream) RecvRequest() (req Request, err error) {
	m, err := st.Recv()
	if err == nil {
		err = st.RecvValue(m, &req, maxRequest)
	}
	return req, err
}

// SendValue sends v as JSON, in as many messages as it takes.
func (st *Stream) SendValue(v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return errors.Join(st.Send(KindValue, data), st.Send(KindValueEnd, nil))
}

// NotifyValue sends a small v as a notice.
func (st *Stream) NotifyValue(kind Kind, v any) {
	if data, err := json.Marshal(v); err == nil {
		st.Notify(kind, data)
	}
}

// RecvValue reads into v the value that begins with first, of up to limit bytes.
func (st *Stream) RecvValue(first Message, v any, limit int) (err error) {
	var data []byte
	for m := first; err == nil; m, err = st.Recv() {
		if data = append(data, m.Data...); len(data) > limit || m.Kind != KindValue && m.Kind != KindValueEnd {
			return errProtocol
		}
		if m.Kind == KindValueEnd {
			return json.Unmarshal(data, v)
		}
	}
	return err
}

// SendReply ends the call on the stream.
func (st *Stream) SendReply(reply Reply) error {
	data, err := json.Marshal(reply)
	if err != nil {
		return err
	}
	return st.Send(KindReply, data)
}

// ParseReply decodes a KindReply message, turning a refusal into a RefusedError.
func ParseReply(m Message) (Reply, error) {
	var reply Reply
	if m.Kind != KindReply || json.Unmarshal(m.Data, &reply) != nil {
		return Reply{}, errProtocol
	}
	if reply.Error != "" {
		return Reply{}, RefusedError{fmt.Sprintf("%.500s", reply.Error), syscall.Errno(reply.Errno)}
	}
	if !reply.Exit.Valid() {
		return Reply{}, errProtocol
	}
	return reply, nil
}

// Call makes a call that has no traffic but its input, if any is given, and its reply.
func (s *Session) Call(ctx context.Context, req Request, input ...byte) (Reply, error) {
	st := s.Open()
	defer st.Close()
	defer context.AfterFunc(ctx, st.Close)()
	// A failure to send shows in Recv.
	if st.SendRequest(req) == nil && len(input) > 0 {
		_, _ = st.Send(KindStdin, input), st.Send(KindStdinEnd, nil)
	}
	m, err := st.Recv()
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return Reply{}, err
	}
	return ParseReply(m)
}
