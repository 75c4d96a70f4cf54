package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// Subscription is a stream of server-sent events.
type Subscription[T any] struct {
	body  io.ReadCloser
	lines *bufio.Scanner
}

func subscribe[T any](ctx context.Context, c *Client, path string) (*Subscription[T], error) {
	body, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 1<<20)
	return &Subscription[T]{body, lines}, nil
}

// Next waits for an event. It returns io.EOF when there will be no more.
func (s *Subscription[T]) Next() (event T, err error) {
	for s.lines.Scan() {
		if data, ok := bytes.CutPrefix(s.lines.Bytes(), []byte("data: ")); ok {
			err = json.Unmarshal(data, &event)
			return event, err
		}
	}
	if err := s.lines.Err(); err != nil {
		return event, err
	}
	return event, io.EOF
}

// Close ends the subscription.
func (s *Subscription[T]) Close() error { return s.body.Close() }
