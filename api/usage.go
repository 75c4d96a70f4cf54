package api

// Usage is what one sandbox held on one day.
type Usage struct {
	Day            string  `json:"day" doc:"In UTC, as 2006-01-02."`
	ID             string  `json:"id"`
	Name           string  `json:"name"`
	CPUHours       float64 `json:"cpu_hours" doc:"Its CPUs, for as long as its programs could run."`
	MemoryGiBHours float64 `json:"memory_gib_hours" doc:"Its memory limit, for as long as it held memory."`
	DiskGiBHours   float64 `json:"disk_gib_hours" doc:"Its measured disk_bytes, until it was deleted."`
}

// Metrics says how long actions take, and what the store holds now.
type Metrics struct {
	Actions     []ActionMetrics `json:"actions"`
	Sandboxes   map[State]int   `json:"sandboxes" doc:"How many are in each state."`
	MemoryBytes int64           `json:"memory_bytes" doc:"Held by all sandboxes."`
}

// ActionMetrics sums up one kind of action over the store's life. The times are of those that succeeded.
type ActionMetrics struct {
	Action   string  `json:"action"`
	Count    int64   `json:"count" doc:"With the failures."`
	Failures int64   `json:"failures"`
	MedianMS float64 `json:"median_ms" doc:"Of the latest 1,000."`
	P95MS    float64 `json:"p95_ms" doc:"Of the latest 1,000."`
	MaxMS    float64 `json:"max_ms"`
	TotalMS  float64 `json:"total_ms"`
}
