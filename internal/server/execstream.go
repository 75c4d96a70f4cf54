package server

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/danielgtaylor/huma/v2"

	"lull/api"
	"lull/internal/manager"
)

// requestWait is how long a new WebSocket has to say what to run.
const requestWait = time.Minute

func (s *server) routeExecStream() {
	op := call("exec-stream", http.MethodGet, "/sandboxes/{name}/exec", "Run a command over a WebSocket")
	op.Description = "Send a StreamRequest as text. After it, text messages are StreamControl, and a binary message is a channel byte (0 stdin, 1 stdout, 2 stderr) and then data."
	op.Parameters = []*huma.Param{{Name: "name", In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}}}
	op.Responses = map[string]*huma.Response{"101": {Description: "Switching Protocols", Content: map[string]*huma.MediaType{
		"application/json": {Schema: &huma.Schema{AnyOf: []*huma.Schema{schemaOf[api.StreamRequest](s), schemaOf[api.StreamControl](s)}}},
	}}}
	s.api.OpenAPI().AddOperation(&op)
	s.mux.HandleFunc(op.Method+" "+op.Path, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			writeError(w, api.Errorf(api.CodeInvalid, "this call is a WebSocket").WithHint("use POST to run a command without one"))
			return
		}
		ws, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = ws.CloseNow() }()
		socket := &execSocket{Conn: ws, gone: make(chan struct{})}
		last := api.StreamControl{}
		if exit, err := s.serveExec(r.Context(), socket, r.PathValue("name")); err != nil {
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

// execSocket is the host's end of an exec WebSocket. Its calls take no context,
// since an ended one would close the socket before the last message.
type execSocket struct {
	*websocket.Conn
	// gone is closed when the client has left, if it is being read.
	gone chan struct{}
}

func (ws *execSocket) send(control api.StreamControl) error {
	return wsjson.Write(context.Background(), ws.Conn, control)
}

func (s *server) serveExec(ctx context.Context, ws *execSocket, name string) (api.Exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req, err := ws.readRequest(ctx)
	var exec *manager.Exec
	if err == nil {
		exec, err = s.manager.Exec(ctx, name, req, actorOf(ctx))
	}
	if err != nil {
		close(ws.gone)
		return api.Exit{}, err
	}
	defer exec.Close()
	// One place more than the window, for the end of input.
	input := make(chan []byte, api.StdinWindow+1)
	go func() {
		defer close(ws.gone)
		defer close(input)
		defer cancel()
		ws.readControls(exec, input)
	}()
	go func() {
		for data := range input {
			// Input that the command will never read is dropped.
			if data == nil {
				_ = exec.CloseInput()
			} else if req.Stdin {
				_, _ = exec.Write(data)
				_ = ws.send(api.StreamControl{StdinTaken: 1})
			}
		}
	}()
	if err := ws.send(api.StreamControl{Started: true}); err != nil {
		return api.Exit{}, err
	}
	return exec.Wait(ctx, &channel{ws: ws, id: api.ChannelStdout}, &channel{ws: ws, id: api.ChannelStderr})
}

func (ws *execSocket) readRequest(ctx context.Context) (req api.StreamRequest, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	ws.SetReadLimit(maxBody)
	_, data, err := ws.Read(ctx)
	if err != nil {
		return req, err
	}
	ws.SetReadLimit(1 + api.MaxStreamData)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&req); err != nil {
		return req, api.Errorf(api.CodeInvalid, "the first message is not a request: %v", err).WithHint("GET /v1/openapi.json describes the call")
	}
	return req, nil
}

// readControls reads until the client leaves. A nil in input ends the input.
func (ws *execSocket) readControls(exec *manager.Exec, input chan<- []byte) {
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
			exec.Resize(*control.Resize)
		default:
			exec.Signal(control.Signal)
		}
	}
}

// channel writes one of a command's outputs to the socket.
type channel struct {
	ws  *execSocket
	id  byte
	buf []byte
}

func (c *channel) Write(p []byte) (int, error) {
	c.buf = append(append(c.buf[:0], c.id), p...)
	return len(p), c.ws.Write(context.Background(), websocket.MessageBinary, c.buf)
}
