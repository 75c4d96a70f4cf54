package server

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"lull/api"
)

func (s *server) routeBuilds() {
	op := uploading(call("build", http.MethodPost, "/builds", "Build an image from a Dockerfile, answering with a line of JSON for each event"), octets)
	op.Description = "The body is a BuildRequest on one line, then a tar of the context if there is one. The build ends if the caller leaves."
	schemaOf[api.BuildRequest](s)
	stream(s, op, "application/x-ndjson", schemaOf[api.BuildEvent](s), func(ctx context.Context, in *Upload) (func(io.Writer) error, error) {
		req, files, err := readBuildRequest(in.body)
		if err != nil {
			return nil, err
		}
		build, err := s.manager.NewBuild(ctx, req, files)
		return func(w io.Writer) error {
			events := json.NewEncoder(w)
			// A caller that has left ends ctx.
			image, err := build(func(event api.BuildEvent) { _ = events.Encode(event) })
			if err != nil {
				return err
			}
			return events.Encode(api.BuildEvent{Image: &image})
		}, err
	})
}

// readBuildRequest returns the first line of body, and the rest.
func readBuildRequest(body io.Reader) (req api.BuildRequest, rest io.Reader, err error) {
	first := json.NewDecoder(io.LimitReader(body, maxBody))
	first.DisallowUnknownFields()
	if err := first.Decode(&req); err != nil {
		return req, nil, api.Errorf(api.CodeInvalid, "the body does not begin with a build request: %.200v", err).WithHint(seeDocument)
	}
	buffered := bufio.NewReaderSize(io.MultiReader(first.Buffered(), body), 256<<10)
	if next, _ := buffered.Peek(1); string(next) == "\n" {
		_, _ = buffered.Discard(1)
	}
	return req, buffered, nil
}
