package server

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"lull/api"
)

// NamedProcess is the part of a request that picks a process or a session.
type NamedProcess struct {
	Named
	Process string `path:"process"`
}

func (s *server) routeProcesses() {
	const all, one = "/sandboxes/{name}/processes", "/sandboxes/{name}/processes/{process}"
	m := s.manager
	run := call("run", http.MethodPost, all, "Start a named process, or with a terminal a session")
	run.DefaultStatus = http.StatusCreated
	route(s, run, func(ctx context.Context, in *struct {
		Named
		Body api.ProcessRequest
	}) (api.Process, error) {
		return m.Run(ctx, in.Name, in.Body, actorOf(ctx))
	})
	route(s, call("processes", http.MethodGet, all, "List named processes and sessions, the oldest first"), func(ctx context.Context, in *Named) ([]api.Process, error) {
		return m.Processes(ctx, in.Name, false)
	})
	route(s, call("process", http.MethodGet, one, "Describe a process"), func(ctx context.Context, in *NamedProcess) (api.Process, error) {
		return m.Process(ctx, in.Name, in.Process, false)
	})
	route(s, call("wait-process", http.MethodGet, one+"/wait", "Wait until a process has ended for good"), func(ctx context.Context, in *NamedProcess) (api.Process, error) {
		return m.Process(ctx, in.Name, in.Process, true)
	})
	route(s, call("kill", http.MethodPost, one+"/kill", "End a process, or signal it"), func(ctx context.Context, in *struct {
		NamedProcess
		Body *api.KillRequest
	}) (api.Process, error) {
		if in.Body == nil {
			in.Body = new(api.KillRequest)
		}
		return m.Kill(ctx, in.Name, in.Process, in.Body.Signal, false, actorOf(ctx))
	})
	route(s, call("forget-process", http.MethodDelete, one, "End a process, and forget it and its log"), func(ctx context.Context, in *NamedProcess) (api.Process, error) {
		return m.Kill(ctx, in.Name, in.Process, 0, true, actorOf(ctx))
	})
	route(s, call("restart-process", http.MethodPost, one+"/restart", "Start a process afresh"), func(ctx context.Context, in *NamedProcess) (api.Process, error) {
		return m.RestartProcess(ctx, in.Name, in.Process, actorOf(ctx))
	})
	stream(s, call("logs", http.MethodGet, one+"/logs", "Read a process's output"), octets, &huma.Schema{Type: huma.TypeString}, func(ctx context.Context, in *struct {
		NamedProcess
		Tail   int  `query:"tail" default:"-1" doc:"Only this many lines from the end."`
		Follow bool `query:"follow" doc:"Go on until it has ended for good."`
	}) (func(io.Writer) error, error) {
		return m.Logs(ctx, in.Name, in.Process, in.Tail, in.Follow)
	})
}

func (s *server) routeSessions() {
	m := s.manager
	route(s, call("sessions", http.MethodGet, "/sandboxes/{name}/sessions", "List the processes that have a terminal"), func(ctx context.Context, in *Named) ([]api.Process, error) {
		return m.Processes(ctx, in.Name, true)
	})
	route(s, call("up", http.MethodPost, "/sandboxes/{name}/up", "Start or wake a sandbox, and see that its image's own session runs"), func(ctx context.Context, in *struct {
		Named
		Body *api.TerminalSize
	}) (api.Process, error) {
		if in.Body == nil {
			in.Body = new(api.TerminalSize)
		}
		return m.Up(ctx, in.Name, *in.Body, actorOf(ctx))
	})
	route(s, call("screen", http.MethodGet, "/sandboxes/{name}/screen", "Read a session's live or saved screen"), func(ctx context.Context, in *struct {
		Named
		Session    string `query:"session" doc:"By default the image's own, or else the newest."`
		Scrollback bool   `query:"scrollback"`
	}) (api.Screen, error) {
		return m.Screen(ctx, in.Name, in.Session, in.Scrollback)
	})
	routeSocket(s, call("attach", http.MethodGet, "/sandboxes/{name}/attach", "Join a terminal session over a WebSocket"), m.Attach)
}
