package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"lull/api"
)

// Stream is the input and output of a command or a session. Call Wait while writing to
// it: input moves only as fast as the host's answers are read.
type Stream struct {
	// Session is the name of the session that was joined.
	Session string
	// Bridge, if set before Wait, is told what a guarded program copies and opens.
	Bridge func(api.StreamControl)

	ws *websocket.Conn
	// ahead holds a token for each message of input that the host has not yet taken.
	ahead chan struct{}
	ended chan struct{}
}

// maxMessage is enough for the largest copy to the clipboard.
const maxMessage = 2 << 20

func (c *Client) dial(ctx context.Context, path string, req any) (*Stream, error) {
	ws, res, err := websocket.Dial(ctx, baseURL+path, &websocket.DialOptions{HTTPClient: c.http})
	if err != nil && res != nil {
		return nil, responseError(res)
	} else if err != nil {
		return nil, transportError(err)
	}
	ws.SetReadLimit(maxMessage)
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
	return &Stream{Session: first.Session, ws: ws, ahead: make(chan struct{}, api.StdinWindow), ended: make(chan struct{})}, nil
}

// Write sends input, which a command gets if its request set Stdin. It waits while the
// program is behind.
func (s *Stream) Write(data []byte) (n int, err error) {
	for n < len(data) {
		select {
		case s.ahead <- struct{}{}:
		case <-s.ended:
			return n, io.ErrClosedPipe
		}
		part := data[n:min(len(data), n+api.MaxStreamData)]
		if err := s.ws.Write(context.Background(), websocket.MessageBinary, append([]byte{api.ChannelStdin}, part...)); err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

// Flush returns once the host has taken all the input that was written, or ctx has ended.
func (s *Stream) Flush(ctx context.Context) {
	for range cap(s.ahead) {
		select {
		case s.ahead <- struct{}{}:
			defer func() { <-s.ahead }()
		case <-s.ended:
			return
		case <-ctx.Done():
			return
		}
	}
}

// CloseInput ends the command's input.
func (s *Stream) CloseInput() error { return s.send(api.StreamControl{StdinEnd: true}) }

// Signal sends a Linux signal to the command's process group.
func (s *Stream) Signal(signal int) error { return s.send(api.StreamControl{Signal: signal}) }

// Resize changes the size of the command's terminal.
func (s *Stream) Resize(size api.TerminalSize) error {
	return s.send(api.StreamControl{Resize: &size})
}

// Redraw asks a session for its whole screen again.
func (s *Stream) Redraw() error { return s.send(api.StreamControl{Redraw: true}) }

func (s *Stream) send(control api.StreamControl) error {
	return wsjson.Write(context.Background(), s.ws, control)
}

// Wait copies the output until the program ends. If ctx ends or a write fails first,
// a command gets SIGHUP, and a session runs on.
func (s *Stream) Wait(ctx context.Context, stdout, stderr io.Writer) (api.Exit, error) {
	defer close(s.ended)
	defer func() { _ = s.ws.CloseNow() }()
	var message bytes.Buffer
	for {
		kind, r, err := s.ws.Reader(ctx)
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
		case s.Bridge != nil && (control.Clipboard != nil || control.OpenedLink != ""):
			s.Bridge(control)
		}
		for range min(control.StdinTaken, len(s.ahead)) {
			<-s.ahead
		}
	}
}
