package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"lull/api"
)

// Usage lists resource-hours for each UTC day from that of since on, for one sandbox or for all if
// name is empty. With the zero time it lists all that are kept.
func (c *Client) Usage(ctx context.Context, name string, since time.Time) ([]api.Usage, error) {
	query := url.Values{"sandbox": {name}, "since": {since.UTC().Format(time.DateOnly)}}
	return call[[]api.Usage](ctx, c, http.MethodGet, "/usage?"+query.Encode(), nil)
}

// Metrics says how long each kind of action takes.
func (c *Client) Metrics(ctx context.Context) (api.Metrics, error) {
	return call[api.Metrics](ctx, c, http.MethodGet, "/metrics", nil)
}

// PrometheusMetrics writes the metrics to w in Prometheus's text format.
func (c *Client) PrometheusMetrics(ctx context.Context, w io.Writer) error {
	return c.copy(ctx, w, "/metrics/prometheus")
}
