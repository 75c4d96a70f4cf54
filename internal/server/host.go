package server

import (
	"context"
	"net/http"
	"strings"

	"lull/api"
)

// Keyed is the part of a request that picks a setting.
type Keyed struct {
	Key string `path:"key"`
}

type settingValue struct {
	Value string `json:"value"`
}

// Relievable is a Host that can make way for a newer one.
type Relievable interface {
	// HandOver has the process exit and leave its sandboxes as they are. It is refused
	// unless to is newer and no work is in hand.
	HandOver(to api.Version) error
}

// IsWork reports whether a handover would cut a request short. A terminal's session lives in
// the guest, and the next host has its own events.
func IsWork(r *http.Request) bool {
	path := r.URL.Path
	follows := r.Method == http.MethodGet && (path == "/v1/events" || strings.HasSuffix(path, "/attach"))
	return !follows && path != "/v1"+api.HandOverPath && !isLook(r)
}

func (s *server) routeHost() {
	m := s.manager
	if host, ok := s.host.(Relievable); ok {
		route(s, call("host-handover", http.MethodPost, api.HandOverPath, "Exit, and leave the sandboxes to a newer host"), func(_ context.Context, in *struct{ Body api.Version }) (api.HostStatus, error) {
			return s.host.Status(), host.HandOver(in.Body)
		})
	}
	route(s, call("memories", http.MethodGet, "/memories", "List the saved memory of sandboxes and points"), func(_ context.Context, in *struct {
		Sandbox string `query:"sandbox" doc:"Leave out other sandboxes."`
	}) ([]api.SavedMemory, error) {
		return m.SavedMemories(in.Sandbox)
	})
	route(s, call("verify", http.MethodGet, "/sandboxes/{name}/verify", "Check every page of a saved memory"), func(ctx context.Context, in *struct {
		Named
		Point string `query:"point" doc:"Check this point's, not the sandbox's own."`
	}) (api.Check, error) {
		return m.VerifyMemory(ctx, in.Name, in.Point)
	})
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
