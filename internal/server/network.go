package server

import (
	"context"
	"io"
	"net/http"

	"lull/api"
)

func (s *server) routeNetwork() {
	m := s.manager
	route(s, call("network", http.MethodGet, "/sandboxes/{name}/network", "Describe what a sandbox may reach"), func(_ context.Context, in *Named) (api.Network, error) {
		return m.Network(in.Name)
	})
	route(s, call("change-network", http.MethodPatch, "/sandboxes/{name}/network", "Allow or deny destinations, at once"), func(ctx context.Context, in *struct {
		Named
		Body api.NetworkChange
	}) (api.Network, error) {
		return m.ChangeNetwork(ctx, in.Name, in.Body)
	})
	route(s, call("network-log", http.MethodGet, "/sandboxes/{name}/network/log", "List the gateway's kept verdicts, the oldest first"), func(ctx context.Context, in *Named) (all []api.Verdict, err error) {
		read, err := m.NetworkLog(ctx, in.Name, false)
		if err == nil {
			err = read(func(verdicts []api.Verdict) error {
				all = verdicts
				return nil
			})
		}
		return all, err
	})
	follow := call("follow-network-log", http.MethodGet, "/sandboxes/{name}/network/events", "Follow the gateway's verdicts from the oldest that is kept, as server-sent events")
	stream(s, follow, eventStream, schemaOf[api.Verdict](s), func(ctx context.Context, in *Named) (func(io.Writer) error, error) {
		read, err := m.NetworkLog(ctx, in.Name, true)
		return func(w io.Writer) error {
			return read(func(verdicts []api.Verdict) error {
				for _, v := range verdicts {
					if err := sendEvent(w, v); err != nil {
						return err
					}
				}
				return nil
			})
		}, err
	})

	route(s, call("ports", http.MethodGet, "/sandboxes/{name}/ports", "List a sandbox's ports"), func(_ context.Context, in *Named) ([]api.Port, error) {
		return m.Ports(in.Name)
	})
	add := call("add-port", http.MethodPost, "/sandboxes/{name}/ports", "Listen on the host for a server in a sandbox")
	add.DefaultStatus = http.StatusCreated
	route(s, add, func(_ context.Context, in *struct {
		Named
		Body api.PortRequest
	}) (api.Port, error) {
		return m.AddPort(in.Name, in.Body)
	})
	route(s, call("remove-port", http.MethodDelete, "/sandboxes/{name}/ports/{port}", "Stop listening, and end the port's connections"), func(_ context.Context, in *struct {
		Named
		Port int `path:"port" doc:"The host's port or, if none has that number, the guest's."`
	}) ([]api.Port, error) {
		return m.RemovePorts(in.Name, in.Port)
	})
}
