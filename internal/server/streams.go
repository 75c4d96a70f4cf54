package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"lull/api"
)

// stream registers a call whose answer goes out as it is written. open may refuse
// the request; what it returns writes the answer.
func stream[In any](s *server, op huma.Operation, mediaType string, schema *huma.Schema, open func(context.Context, *In) (func(io.Writer) error, error)) {
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}}}
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		write, err := open(ctx, in)
		if err != nil {
			return nil, asFailure(err)
		}
		return &huma.StreamResponse{Body: func(c huma.Context) {
			r, w := humago.Unwrap(c)
			w.Header().Set("Content-Type", mediaType)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			out := flusher{w}
			_, err := out.Write(nil)
			if err == nil {
				err = write(out)
			}
			if err != nil && r.Header.Get("TE") == "trailers" {
				text, _ := json.Marshal(asFailure(err))
				w.Header().Set(http.TrailerPrefix+api.ErrorTrailer, url.QueryEscape(string(text)))
			} else if err != nil {
				// Cutting the connection tells any client that the answer is not whole.
				panic(http.ErrAbortHandler)
			}
		}}, nil
	})
}

type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

const eventStream = "text/event-stream"

func sendEvent(w io.Writer, event any) error {
	data, err := json.Marshal(event)
	if err == nil {
		_, err = fmt.Fprintf(w, "data: %s\n\n", data)
	}
	return err
}

func (s *server) routeStreams() {
	events := call("events", http.MethodGet, "/events", "Follow transitions and progress, as server-sent events")
	stream(s, events, eventStream, schemaOf[api.Event](s), func(ctx context.Context, in *struct {
		Sandbox string `query:"sandbox" doc:"Leave out other sandboxes' transitions."`
	}) (func(io.Writer) error, error) {
		events, err := s.manager.Events(ctx, in.Sandbox)
		return func(w io.Writer) error {
			for event := range events {
				if err := sendEvent(w, event); err != nil {
					return err
				}
			}
			if ctx.Err() == nil {
				return api.Errorf(api.CodeCanceled, "the reader fell too far behind the events").WithHint("subscribe again")
			}
			return nil
		}, err
	})
	console := call("console", http.MethodGet, "/sandboxes/{name}/console", "Read the console of a kept boot: the kernel's log and the main command's output")
	stream(s, console, octets, &huma.Schema{Type: huma.TypeString}, func(ctx context.Context, in *struct {
		Named
		Boot   int  `query:"boot" default:"1" doc:"1 is the latest."`
		Follow bool `query:"follow" doc:"Go on until the run ends."`
	}) (func(io.Writer) error, error) {
		return s.manager.Console(ctx, in.Name, in.Boot, in.Follow)
	})
}
