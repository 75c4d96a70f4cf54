package server

import (
	"context"
	"net/http"
	"slices"
	"time"

	"lull/api"
	"lull/internal/lifecycle"
)

// Named is the part of a request that picks a sandbox.
type Named struct {
	Name string `path:"name" doc:"A sandbox's name or id."`
}

func (s *server) routeSandboxes() {
	m := s.manager
	create := call("create", http.MethodPost, "/sandboxes", "Create a sandbox, and start it unless start is false")
	create.DefaultStatus = http.StatusCreated
	route(s, create, func(ctx context.Context, in *struct{ Body *api.CreateRequest }) (api.Sandbox, error) {
		if in.Body == nil {
			in.Body = &api.CreateRequest{}
		}
		return m.Create(ctx, *in.Body, actorOf(ctx))
	})
	route(s, call("list", http.MethodGet, "/sandboxes", "List sandboxes, the oldest first"), func(ctx context.Context, in *struct {
		All bool `query:"all" doc:"Include deleted ones."`
	}) ([]api.Sandbox, error) {
		return slices.DeleteFunc(m.List(ctx, true), func(v api.Sandbox) bool { return v.State == api.Deleted && !in.All }), nil
	})
	route(s, call("get", http.MethodGet, "/sandboxes/{name}", "Describe a sandbox"), func(ctx context.Context, in *Named) (api.Sandbox, error) {
		return m.Inspect(ctx, in.Name)
	})
	route(s, call("set", http.MethodPatch, "/sandboxes/{name}", "Change a sandbox's settings"), func(ctx context.Context, in *struct {
		Named
		Body api.SetRequest
	}) (api.SetResult, error) {
		return m.Set(ctx, in.Name, in.Body, actorOf(ctx))
	})
	route(s, call("remove", http.MethodDelete, "/sandboxes/{name}", "Free a sandbox's disk, and keep its record"), func(ctx context.Context, in *struct {
		Named
		Force bool `query:"force" doc:"Kill its programs, if it has any."`
	}) (api.Sandbox, error) {
		return m.Remove(ctx, in.Name, in.Force, actorOf(ctx))
	})
	route(s, call("repair", http.MethodPost, "/sandboxes/{name}/repair", "Reconnect to a sandbox, start one that failed, or make a deleted one again"), func(ctx context.Context, in *Named) (api.Sandbox, error) {
		return m.Repair(ctx, in.Name, actorOf(ctx))
	})
	s.routeCopies()
	routed := map[api.Verb]bool{api.Remove: true}
	for _, rule := range lifecycle.Table {
		if verb := string(rule.Verb); !routed[rule.Verb] && rule.Action != lifecycle.ReplaceDisk {
			routed[rule.Verb] = true
			route(s, call(verb, http.MethodPost, "/sandboxes/{name}/"+verb, "Leave a sandbox "+string(rule.To)), func(ctx context.Context, in *struct {
				Named
				Grace bool `query:"grace" doc:"First give a program less than three seconds old the rest of that time."`
			}) (api.Sandbox, error) {
				if in.Grace {
					if err := m.AwaitGrace(ctx, in.Name); err != nil {
						return api.Sandbox{}, err
					}
				}
				return m.Do(ctx, in.Name, rule.Verb, actorOf(ctx))
			})
		}
	}
	route(s, call("wait", http.MethodGet, "/sandboxes/{name}/wait", "Wait until a sandbox is in one of some states"), func(ctx context.Context, in *struct {
		Named
		States []api.State `query:"state" required:"true"`
	}) (api.Sandbox, error) {
		return m.Wait(ctx, in.Name, in.States)
	})
	route(s, call("history", http.MethodGet, "/sandboxes/{name}/history", "List a sandbox's transitions, the oldest first"), func(_ context.Context, in *Named) ([]api.Transition, error) {
		return m.History(in.Name)
	})
	route(s, call("boots", http.MethodGet, "/sandboxes/{name}/boots", "List a sandbox's kept boots and wakes, the latest first"), func(_ context.Context, in *Named) ([]api.Boot, error) {
		return m.Boots(in.Name)
	})
	route(s, call("prune", http.MethodPost, "/prune", "Drop the records of deleted sandboxes"), func(_ context.Context, in *struct {
		OlderThan int64 `query:"older_than_s" minimum:"0" maximum:"4000000000" doc:"Only those deleted at least this many seconds ago."`
	}) (api.Pruned, error) {
		return m.Prune(time.Now().Add(-time.Duration(in.OlderThan) * time.Second))
	})
}
