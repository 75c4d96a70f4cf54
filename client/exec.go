package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"lull/api"
)

// Run runs a command to its end, with every default. A command that fails is no
// error: see ExitCode.
func (c *Client) Run(ctx context.Context, name string, argv ...string) (api.RunResult, error) {
	return c.Exec(ctx, name, api.RunRequest{ExecRequest: api.ExecRequest{Argv: argv}})
}

// Exec is Run with options.
func (c *Client) Exec(ctx context.Context, name string, req api.RunRequest) (api.RunResult, error) {
	if err := checkExec(req.ExecRequest, req.Stdin); err != nil {
		return api.RunResult{}, err
	}
	return call[api.RunResult](ctx, c, http.MethodPost, sandboxPath(name)+"/exec", req)
}

func checkExec(req api.ExecRequest, more ...string) error {
	return checkText(req.Env, append(append(more, req.User, req.Workdir), req.Argv...))
}

// Process is a command whose input and output stream. Call Wait while writing to
// it: input moves only as fast as the host's answers are read.
type Process struct {
	ws *websocket.Conn
	// ahead holds a token for each message of input that the host has not yet taken.
	ahead chan struct{}
	ended chan struct{}
}

// Start starts a command, and returns once the sandbox is awake and has it. The
// caller must call Wait.
func (c *Client) Start(ctx context.Context, name string, req api.StreamRequest) (*Process, error) {
	if err := checkExec(req.ExecRequest); err != nil {
		return nil, err
	}
	ws, res, err := websocket.Dial(ctx, baseURL+sandboxPath(name)+"/exec", &websocket.DialOptions{HTTPClient: c.http})
	if err != nil && res != nil {
		return nil, responseError(res)
	} else if err != nil {
		return nil, transportError(err)
	}
	ws.SetReadLimit(1 + api.MaxStreamData)
	var first api.StreamControl
	if err = wsjson.Write(ctx, ws, req); err == nil {
		err = wsjson.Read(ctx, ws, &first)
	}
	if err == nil && first.Error != nil {
		err = first.Error
	}
	if err != nil {
		_ = ws.CloseNow()
		return nil, transportError(err)
	}
	return &Process{ws: ws, ahead: make(chan struct{}, api.StdinWindow), ended: make(chan struct{})}, nil
}

// Write sends input, if the request set Stdin. It waits while the command is behind.
func (p *Process) Write(data []byte) (n int, err error) {
	for n < len(data) {
		select {
		case p.ahead <- struct{}{}:
		case <-p.ended:
			return n, io.ErrClosedPipe
		}
		part := data[n:min(len(data), n+api.MaxStreamData)]
		if err := p.ws.Write(context.Background(), websocket.MessageBinary, append([]byte{api.ChannelStdin}, part...)); err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

// CloseInput ends the command's input.
func (p *Process) CloseInput() error { return p.send(api.StreamControl{StdinEnd: true}) }

// Signal sends a Linux signal to the command's process group.
func (p *Process) Signal(signal int) error { return p.send(api.StreamControl{Signal: signal}) }

// Resize changes the size of the command's terminal.
func (p *Process) Resize(size api.TerminalSize) error {
	return p.send(api.StreamControl{Resize: &size})
}

func (p *Process) send(control api.StreamControl) error {
	return wsjson.Write(context.Background(), p.ws, control)
}

// Wait copies the command's output until it ends. If ctx ends or a write fails
// first, the command gets SIGHUP.
func (p *Process) Wait(ctx context.Context, stdout, stderr io.Writer) (api.Exit, error) {
	defer close(p.ended)
	defer func() { _ = p.ws.CloseNow() }()
	var message bytes.Buffer
	for {
		kind, r, err := p.ws.Reader(ctx)
		if message.Reset(); err == nil {
			_, err = message.ReadFrom(r)
		}
		if err != nil {
			return api.Exit{}, transportError(err)
		}
		var control api.StreamControl
		switch data := message.Bytes(); {
		case kind == websocket.MessageText:
			err = json.Unmarshal(data, &control)
		case len(data) > 0 && data[0] == api.ChannelStdout:
			_, err = stdout.Write(data[1:])
		case len(data) > 0 && data[0] == api.ChannelStderr:
			_, err = stderr.Write(data[1:])
		}
		switch {
		case err != nil:
			return api.Exit{}, err
		case control.Error != nil:
			return api.Exit{}, control.Error
		case control.Exit != nil:
			return *control.Exit, nil
		}
		for range min(control.StdinTaken, len(p.ahead)) {
			<-p.ahead
		}
	}
}
