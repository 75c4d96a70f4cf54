package manager

import (
	"context"
	"log/slog"
	"sync"
	"time"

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
	for i, s := range all {
		views[i] = m.describeRecord(s, m.recordOf(s))
	}
	m.listMemory(ctx, views)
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
	v := m.describeRecord(s, r)
	m.askMemory(ctx, &v)
	return v
}

// describeRecord leaves out the memory held, and so asks no other process.
func (m *Manager) describeRecord(s *sandbox, r store.Sandbox) api.Sandbox {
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
	return v
}

const (
	// measureWait is the longest that a look waits for sizes. After it the look shows
	// the last ones known, and the measuring goes on for the next.
	measureWait = 60 * time.Millisecond
	// lastWait is that for a process that will have no next look.
	lastWait = 2 * time.Second
	// No look waits for more than fewDisks. They are measured after crowdDelay, when it has its answer.
	fewDisks, crowdDelay = 32, 200 * time.Millisecond
)

// sizes paces the measuring of disks, which walks their trees.
type sizes struct {
	// observing means that the process will not outlast the look, and writes nothing.
	observing bool
	held      readings

	mu      sync.Mutex
	running chan struct{}
	crowd   bool // whether running is of more than fewDisks
	// rest keeps the walks of running sandboxes to a small share of the time.
	rest time.Duration
}

func (m *Manager) measure(ctx context.Context, sandboxes []*sandbox) {
	wait := measureWait
	if m.sizes.observing {
		wait = lastWait
	}
	if done, crowd := m.beginMeasuring(sandboxes); done != nil && !crowd {
		awaitSizes(ctx, done, wait)
	}
}

// measureLast records the sizes that have changed, so that a look with no host need not find them.
func (m *Manager) measureLast() {
	// The first may be a measuring that began before the change.
	for range 2 {
		if done, _ := m.beginMeasuring(m.all()); done != nil {
			awaitSizes(context.Background(), done, lastWait)
		}
	}
}

func awaitSizes(ctx context.Context, done <-chan struct{}, wait time.Duration) {
	select {
	case <-done:
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

// beginMeasuring returns the measuring that is under way, if any is or any is due.
func (m *Manager) beginMeasuring(sandboxes []*sandbox) (done <-chan struct{}, crowd bool) {
	m.sizes.mu.Lock()
	defer m.sizes.mu.Unlock()
	if m.sizes.running != nil {
		return m.sizes.running, m.sizes.crowd
	}
	var due []string
	for _, s := range sandboxes {
		r := m.recordOf(s)
		changing := r.State == api.Running && time.Since(r.MeasuredAt) > m.sizes.rest
		if r.ImageBuild != "" && r.State != api.Deleted && (changing || r.MeasuredAt.Before(r.ChangedAt)) {
			due = append(due, s.id)
		}
	}
	var delay time.Duration
	if crowd = len(due) > fewDisks; len(due) == 0 || crowd && m.sizes.observing {
		return nil, false
	} else if crowd {
		delay = crowdDelay
	}
	m.sizes.running, m.sizes.crowd = make(chan struct{}), crowd
	time.AfterFunc(delay, func() { m.walk(due) })
	return m.sizes.running, crowd
}

func (m *Manager) walk(ids []string) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	usage, err := m.Engines.DiskUsage(ctx, ids)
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
