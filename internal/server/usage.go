package server

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"lull/api"
	"lull/internal/usage"
)

func (s *server) routeUsage() {
	m := s.manager
	route(s, call("usage", http.MethodGet, "/usage", "List resource-hours for each day and sandbox"), func(ctx context.Context, in *struct {
		Sandbox string    `query:"sandbox" doc:"Leave out other sandboxes."`
		Since   time.Time `query:"since" timeFormat:"2006-01-02" doc:"The first day, in UTC. By default, the oldest that is kept."`
	}) ([]api.Usage, error) {
		return m.Usage(ctx, in.Sandbox, in.Since)
	})
	route(s, call("metrics", http.MethodGet, "/metrics", "Say how long each kind of action takes"), func(ctx context.Context, _ *struct{}) (api.Metrics, error) {
		return m.Metrics(ctx)
	})
	prometheus := call("prometheus-metrics", http.MethodGet, "/metrics/prometheus", "Give the metrics in Prometheus's text format")
	stream(s, prometheus, usage.PrometheusType, &huma.Schema{Type: huma.TypeString}, func(ctx context.Context, _ *struct{}) (func(io.Writer) error, error) {
		metrics, err := m.Metrics(ctx)
		return func(w io.Writer) error { return usage.WritePrometheus(w, metrics) }, err
	})
}
