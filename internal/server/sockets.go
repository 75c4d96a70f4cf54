package server

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/danielgtaylor/huma/v2"

	"lull/api"
	"lull/internal/manager"
)

// requestWait is how long a new WebSocket has to say what to run.
const requestWait = time.Minute

// opener starts what a WebSocket's first message asks for.
type opener[Request any] func(ctx context.Context, name string, req Request, actor string) (*manager.Stream, error)

// routeSocket registers a call that carries a command's or a session's input and output.
func routeSocket[Request any](s *server, op huma.Operation, open opener[Request]) {
	op.Description = "Send the request as text. After it, text messages are StreamControl, and a binary message is a channel byte (0 stdin, 1 stdout, 2 stderr) and then data."
	op.Parameters = []*huma.Param{{Name: "name", In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}}}
	op.Responses = map[string]*huma.Response{"101": {Description: "Switching Protocols", Content: map[string]*huma.MediaType{
		"application/json": {Schema: &huma.Schema{AnyOf: []*huma.Schema{schemaOf[Request](s), schemaOf[api.StreamControl](s)}}},
	}}}
	s.api.OpenAPI().AddOperation(&op)
	s.mux.HandleFunc(op.Method+" "+op.Path, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			writeError(w, api.Errorf(api.CodeInvalid, "this call is a WebSocket").WithHint(seeDocument))
			return
		}
		ws, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = ws.CloseNow() }()
		socket := &streamSocket{Conn: ws, gone: make(chan struct{})}
		last := api.StreamControl{}
		if exit, err := serveSocket(r.Context(), socket, r.PathValue("name"), open); err != nil {
			last.Error = api.AsError(err)
		} else {
			last.Exit = &exit
		}
		// Closing with input unread would reset the connection under the last message.
		if socket.send(last) == nil {
			select {
			case <-socket.gone:
			case <-time.After(requestWait):
			}
		}
	})
}

// streamSocket is the host's end of a WebSocket. Its calls take no context,
// since an ended one would close the socket before the last message.
type streamSocket struct {
	*websocket.Conn
	// gone is closed when the client has left, if it is being read.
	gone chan struct{}
}

func (ws *streamSocket) send(control api.StreamControl) error {
	return wsjson.Write(context.Background(), ws.Conn, control)
}

func serveSocket[Request any](ctx context.Context, ws *streamSocket, name string, open opener[Request]) (api.Exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var req Request
	var stream *manager.Stream
	err := ws.readRequest(ctx, &req)
	if err == nil {
		stream, err = open(ctx, name, req, actorOf(ctx))
	}
	if err != nil {
		close(ws.gone)
		return api.Exit{}, err
	}
	defer stream.Close()
	// One place more than the window, for the end of input.
	input := make(chan []byte, api.StdinWindow+1)
	go func() {
		defer close(ws.gone)
		defer close(input)
		defer cancel()
		ws.readControls(stream, input)
	}()
	go func() {
		for data := range input {
			// Input that the command will never read is dropped.
			if data == nil {
				stream.CloseInput()
			} else {
				_, _ = stream.Write(data)
				// A key goes on its way before its receipt does.
				runtime.Gosched()
				_ = ws.send(api.StreamControl{StdinTaken: 1})
			}
		}
	}()
	if err := ws.send(api.StreamControl{Started: true, Session: stream.Session}); err != nil {
		return api.Exit{}, err
	}
	return stream.Wait(ctx, manager.Output{
		Stdout: &channel{ws: ws, id: api.ChannelStdout}, Stderr: &channel{ws: ws, id: api.ChannelStderr},
		Tell: func(control api.StreamControl) { _ = ws.send(control) },
	})
}

func (ws *streamSocket) readRequest(ctx context.Context, req any) error {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	ws.SetReadLimit(maxBody)
	_, data, err := ws.Read(ctx)
	if err != nil {
		return err
	}
	ws.SetReadLimit(1 + api.MaxStreamData)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(req); err != nil {
		return api.Errorf(api.CodeInvalid, "the first message is not a request: %v", err).WithHint(seeDocument)
	}
	return nil
}

// readControls reads until the client leaves. A nil in input ends the input.
func (ws *streamSocket) readControls(stream *manager.Stream, input chan<- []byte) {
	for {
		kind, data, err := ws.Read(context.Background())
		var control api.StreamControl
		switch {
		case err != nil:
			return
		case kind == websocket.MessageBinary:
			if len(data) > 0 && data[0] == api.ChannelStdin {
				input <- data[1:]
			}
		case json.Unmarshal(data, &control) != nil:
			return
		case control.StdinEnd:
			input <- nil
		case control.Resize != nil:
			stream.Resize(*control.Resize)
		case control.Redraw:
			stream.Redraw()
		default:
			stream.Signal(control.Signal)
		}
	}
}

// channel writes one of a command's outputs to the socket.
type channel struct {
	ws  *streamSocket
	id  byte
	buf []byte
}

func (c *channel) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, api.MaxStreamData) {
		c.buf = append(append(c.buf[:0], c.id), part...)
		if err := c.ws.Write(context.Background(), websocket.MessageBinary, c.buf); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
