package server

import (
	"bytes"
	"context"
	"encoding/base64"
	"net/http"

	"lull/api"
	"lull/internal/manager"
)

func (s *server) routeExec() {
	route(s, call("exec", http.MethodPost, "/sandboxes/{name}/exec", "Run a command to its end"), func(ctx context.Context, in *struct {
		Named
		Body api.RunRequest
	}) (api.RunResult, error) {
		return s.run(ctx, in.Name, in.Body)
	})
	routeSocket(s, call("exec-stream", http.MethodGet, "/sandboxes/{name}/exec", "Run a command over a WebSocket"), s.manager.Exec)
}

func (s *server) run(ctx context.Context, name string, req api.RunRequest) (result api.RunResult, err error) {
	stdin, encode := []byte(req.Stdin), func(b []byte) string { return string(b) }
	if req.Encoding == api.Base64 {
		encode = base64.StdEncoding.EncodeToString
		if stdin, err = base64.StdEncoding.DecodeString(req.Stdin); err != nil {
			return result, api.Errorf(api.CodeInvalid, "stdin is not base64: %v", err).WithHint("encode it, or leave encoding out")
		}
	}
	exec, err := s.manager.Exec(ctx, name, api.StreamRequest{ExecRequest: req.ExecRequest, Stdin: len(stdin) > 0}, actorOf(ctx))
	if err != nil {
		return result, err
	}
	defer exec.Close()
	if len(stdin) > 0 {
		go func() {
			// The command may end without reading it all.
			_, _ = exec.Write(stdin)
			exec.CloseInput()
		}()
	}
	var stdout, stderr capped
	result.Exit, err = exec.Wait(ctx, manager.Output{Stdout: &stdout, Stderr: &stderr})
	result.Stdout, result.StdoutTruncated = encode(stdout.kept.Bytes()), stdout.cut
	result.Stderr, result.StderrTruncated = encode(stderr.kept.Bytes()), stderr.cut
	return result, err
}

// capped keeps the first api.MaxRunOutput bytes.
type capped struct {
	kept bytes.Buffer
	cut  bool
}

func (c *capped) Write(p []byte) (int, error) {
	room := api.MaxRunOutput - c.kept.Len()
	c.kept.Write(p[:min(room, len(p))])
	c.cut = c.cut || len(p) > room
	return len(p), nil
}
