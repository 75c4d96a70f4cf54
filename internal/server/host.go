package server

import (
	"context"
	"net/http"

	"lull/api"
)

// Keyed is the part of a request that picks a setting.
type Keyed struct {
	Key string `path:"key"`
}

type settingValue struct {
	Value string `json:"value"`
}

func (s *server) routeHost() {
	m := s.manager
	route(s, call("host-status", http.MethodGet, "/host", "Describe the host"), func(ctx context.Context, _ *struct{}) (api.HostStatus, error) {
		status := s.host.Status()
		status.Sandboxes, status.LastEvent = map[api.State]int{}, m.LastEvent()
		for _, sandbox := range m.List(ctx, false) {
			status.Sandboxes[sandbox.State]++
			status.MemoryBytes += sandbox.MemoryBytes
		}
		return status, nil
	})
	route(s, call("host-stop", http.MethodPost, "/host/stop", "Hibernate everything, and stop the host"), func(context.Context, *struct{}) (api.HostStopped, error) {
		return s.host.Stop(), nil
	})
	route(s, call("doctor", http.MethodGet, "/doctor", "Check what sandboxes need of the host's machine"), func(ctx context.Context, _ *struct{}) ([]api.Check, error) {
		// A look does not keep the host up, and a host that stops must not fail the checks.
		return m.Doctor(context.WithoutCancel(ctx)), nil
	})
	route(s, call("settings", http.MethodGet, "/config", "List the settings"), func(context.Context, *struct{}) ([]api.Setting, error) {
		return m.Settings.All(), nil
	})
	route(s, call("setting", http.MethodGet, "/config/{key}", "Read a setting"), func(_ context.Context, in *Keyed) (api.Setting, error) {
		return m.Settings.Get(in.Key)
	})
	route(s, call("set-setting", http.MethodPut, "/config/{key}", "Change a setting"), func(_ context.Context, in *struct {
		Keyed
		Body settingValue
	}) (api.Setting, error) {
		if err := m.Configure(in.Key, in.Body.Value); err != nil {
			return api.Setting{}, err
		}
		return m.Settings.Get(in.Key)
	})
}
