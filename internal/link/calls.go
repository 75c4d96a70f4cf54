package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Version is the revision of the calls in this file. A guest keeps its build for
// as long as it runs or dozes, so calls may be added but never changed.
const Version = 1

// Kind says what a message holds.
type Kind byte

// A stream opens with a request, cut into parts and closed by KindRequestEnd.
// The guest's last message is a KindReply.
const (
	KindRequest    Kind = iota + 1 // part of a JSON Request
	KindRequestEnd                 // empty
	KindReply                      // a JSON Reply
	KindStdin                      // bytes
	KindStdinEnd                   // empty
	KindStdout                     // bytes
	KindStderr                     // bytes
	KindSignal                     // notice: one byte, the signal's number
	KindResize                     // notice: a JSON Size
)

// Request holds exactly one call.
type Request struct {
	Setup    *Setup    `json:"setup,omitempty"`
	Exec     *Command  `json:"exec,omitempty"`
	WaitMain *struct{} `json:"wait_main,omitempty"`
	Shutdown *Shutdown `json:"shutdown,omitempty"`
}

// Setup readies the guest after a boot or a wake. It can be repeated.
type Setup struct {
	Hostname string `json:"hostname"`
	// Env is the environment that every command starts from.
	Env []string `json:"env"`
	// MaxTasks limits processes and threads together.
	MaxTasks int `json:"max_tasks"`
	// Main is started, writing to the console, unless this boot has started it.
	Main []string `json:"main,omitempty"`
	// Share is set if there is a shared folder. A boot heeds only the first.
	Share *Share `json:"share,omitempty"`
}

// Command is a program to run to its end.
type Command struct {
	Argv     []string      `json:"argv"`
	Env      []string      `json:"env,omitempty"`
	User     string        `json:"user,omitempty"`
	Workdir  string        `json:"workdir,omitempty"`
	Stdin    bool          `json:"stdin,omitempty"`
	Terminal *Size         `json:"terminal,omitempty"`
	Timeout  time.Duration `json:"timeout,omitempty"`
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
	Error   string `json:"error,omitempty"`
	Version int    `json:"version,omitempty"`
	Exit    *Exit  `json:"exit,omitempty"`
}

// Exit is how a command ended. Code follows the shell: 124 timed out, 126 not
// runnable, 127 not found, 128+N signal N.
type Exit struct {
	Code     int  `json:"code"`
	Signal   int  `json:"signal,omitempty"`
	TimedOut bool `json:"timed_out,omitempty"`
}

// Exit codes that the guest gives for a command.
const (
	ExitTimedOut    = 124
	ExitNotRunnable = 126
	ExitNotFound    = 127
)

// RefusedError is the guest's own word that a call failed. Its text is untrusted.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// SendRequest opens a call on the stream.
func (st *Stream) SendRequest(req Request) error {
	data, err := json.Marshal(req)
	if err != nil {
		return err
	}
	return errors.Join(st.Send(KindRequest, data), st.Send(KindRequestEnd, nil))
}

// RecvRequest reads the call that opens the stream.
func (st *Stream) RecvRequest() (Request, error) {
	var data []byte
	for {
		m, err := st.Recv()
		if err != nil {
			return Request{}, err
		}
		if m.Kind == KindRequestEnd {
			var req Request
			err = json.Unmarshal(data, &req)
			return req, err
		}
		data = append(data, m.Data...)
	}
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
		return Reply{}, RefusedError(fmt.Sprintf("%.500s", reply.Error))
	}
	if e := reply.Exit; e != nil && (e.Code < 0 || e.Code > 255 || e.Signal < 0 || e.Signal > 64) {
		return Reply{}, errProtocol
	}
	return reply, nil
}

// Call makes a call that has no traffic but its reply.
func (s *Session) Call(ctx context.Context, req Request) (Reply, error) {
	st := s.Open()
	defer st.Close()
	defer context.AfterFunc(ctx, st.Close)()
	// A failure to send shows in Recv.
	_ = st.SendRequest(req)
	m, err := st.Recv()
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return Reply{}, err
	}
	return ParseReply(m)
}
