package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"lull/api"
)

// Build builds an image from a Dockerfile, and gives tell its steps and their output. files is a
// tar of what COPY and ADD read. Either may be nil. If ctx ends, so does the build.
func (c *Client) Build(ctx context.Context, req api.BuildRequest, files io.Reader, tell func(api.BuildEvent)) (api.Image, error) {
	line, err := json.Marshal(req)
	if err != nil {
		return api.Image{}, err
	}
	parts := []io.Reader{bytes.NewReader(append(line, '\n'))}
	if files != nil {
		parts = append(parts, files)
	}
	body, err := c.open(ctx, http.MethodPost, "/builds", io.MultiReader(parts...))
	if err != nil {
		return api.Image{}, err
	}
	defer func() { _ = body.Close() }()
	for events := json.NewDecoder(body); ; {
		var event api.BuildEvent
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF):
			return api.Image{}, transportError(err)
		case err != nil:
			return api.Image{}, err
		case event.Image != nil:
			return *event.Image, nil
		case tell != nil:
			tell(event)
		}
	}
}
