package manager

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/store"
)

// Looking: nothing here queues an operation or touches a guest.

// Get describes one sandbox.
func (m *Manager) Get(ctx context.Context, ref string) (api.Sandbox, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	m.measure(ctx, []*sandbox{s})
	return m.view(ctx, s), nil
}

// List describes every sandbox, the oldest first. Disk sizes are measured anew
// only if sized.
func (m *Manager) List(ctx context.Context, sized bool) []api.Sandbox {
	all := m.all()
	if sized {
		m.measure(ctx, all)
	}
	views := make([]api.Sandbox, len(all))
	var group errgroup.Group
	group.SetLimit(16)
	for i, s := range all {
		group.Go(func() error {
			views[i] = m.view(ctx, s)
			return nil
		})
	}
	_ = group.Wait()
	return views
}

// History returns a sandbox's transitions, the oldest first.
func (m *Manager) History(ref string) ([]api.Transition, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	return m.Store.History(s.id)
}

func (m *Manager) view(ctx context.Context, s *sandbox) api.Sandbox {
	return m.describe(ctx, s, m.recordOf(s))
}

func (m *Manager) describe(ctx context.Context, s *sandbox, r store.Sandbox) api.Sandbox {
	v := api.Sandbox{
		ID: r.ID, Name: r.Name, State: r.State, Reason: r.Reason, Error: r.Error, Actions: lifecycle.Actions(r.State),
		Image: r.Image, ImageBuild: r.ImageBuild, Engine: r.Engine, Workspace: r.Workspace, Isolated: r.Workspace == "",
		Network: modeOf(r.Network), Ports: m.describePorts(s, r),
		CPUs: r.CPUs, MemoryMiB: r.MemoryMiB, DiskMiB: r.DiskMiB, Idle: r.Idle, Env: r.Env, Command: r.Command, ExitCode: r.ExitCode,
		Sharing: r.Sharing, Sessions: len(s.liveSessions()), Limits: r.Limits, DiskBytes: r.DiskBytes, CreatedAt: r.CreatedAt, ChangedAt: r.ChangedAt,
	}
	if v.ForkOf = r.ForkOf; r.Checkout != nil {
		v.Branch = r.Checkout.Branch
	}
	v.Secrets, v.Account = m.vault.Granted(r.ID)
	v.SSHAgent, v.SSHAgentNote = r.SSHAgent, agentProblem(r.SSHAgent)
	v.Agent, v.Upgrade = m.describeAgent(s, r), m.describeUpgrade(r)
	m.describeLiveness(s, r, &v)
	if mayHoldMemory(r.State) {
		v.MemoryBytes = m.Engine.MemoryHeld(ctx, r.ID)
	}
	return v
}

func mayHoldMemory(state api.State) bool {
	return lifecycle.InFlight(state) || lifecycle.Live(state) && state != api.Hibernated
}

// measureWait is the longest that a look waits for sizes. After it the look shows
// the last ones known, and the measuring goes on for the next.
const measureWait = 60 * time.Millisecond

// sizes paces the measuring of disks, which walks their trees.
type sizes struct {
	// observing means that the process will not outlast the look, and writes nothing.
	observing bool

	mu      sync.Mutex
	running chan struct{}
	// rest keeps the walks of running sandboxes to a small share of the time.
	rest time.Duration
}

func (m *Manager) measure(ctx context.Context, sandboxes []*sandbox) {
	m.sizes.mu.Lock()
	if m.sizes.running == nil {
		var due []string
		for _, s := range sandboxes {
			r := m.recordOf(s)
			changing := r.State == api.Running && time.Since(r.MeasuredAt) > m.sizes.rest
			if r.ImageBuild != "" && r.State != api.Deleted && (changing || r.MeasuredAt.Before(r.ChangedAt)) {
				due = append(due, s.id)
			}
		}
		if len(due) > 0 {
			m.sizes.running = make(chan struct{})
			go m.walk(due)
		}
	}
	running, wait := m.sizes.running, measureWait
	m.sizes.mu.Unlock()
	if running == nil {
		return
	}
	if m.sizes.observing {
		wait = 2 * time.Second
	}
	select {
	case <-running:
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

func (m *Manager) walk(ids []string) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	usage, err := m.Engine.DiskUsage(ctx, ids)
	if err != nil {
		slog.Warn("measure disks", "error", err)
	}
	for id, bytes := range usage {
		if s, err := m.find(id); err == nil {
			m.noteSize(s, bytes, began.UTC())
		}
	}
	m.sizes.mu.Lock()
	defer m.sizes.mu.Unlock()
	close(m.sizes.running)
	m.sizes.running, m.sizes.rest = nil, 20*time.Since(began)
}

func (m *Manager) noteSize(s *sandbox, bytes int64, at time.Time) {
	s.writing.Lock()
	defer s.writing.Unlock()
	m.mu.Lock()
	if s.record.State != api.Deleted {
		s.record.DiskBytes, s.record.MeasuredAt = bytes, at
	}
	r := s.record
	m.mu.Unlock()
	if !m.sizes.observing && !mayHoldMemory(r.State) && r.State != api.Deleted {
		// If this is lost, the next look measures again.
		_ = m.Store.Note(r)
	}
}
