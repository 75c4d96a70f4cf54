// Package manager carries out transitions: it records the intent, has the engine
// act, and records the outcome. docs/lifecycle.md lists the invariants it keeps.
//
// Each sandbox has a queue of operations, run one at a time. Only the running
// operation touches the sandbox's machine and link. Manager.mu guards records and
// queues, and is never held across I/O; sandbox.writing, taken first, orders the
// writes of one record.
package manager

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/fittings"
	"lull/internal/gateway"
	"lull/internal/home"
	"lull/internal/idle"
	"lull/internal/image"
	"lull/internal/link"
	"lull/internal/registries"
	"lull/internal/roster"
	"lull/internal/settings"
	"lull/internal/store"
	"lull/internal/vault"
	"lull/internal/workspace"
)

// Options is what a Manager works with.
type Options struct {
	Home        home.Home
	Store       *store.Store
	Settings    *settings.Settings
	Engines     *engine.Set
	ImageSource image.Source
	Gateway     *gateway.Gateway
	// Outside is the host's own network, by which images are pulled.
	Outside gateway.Outside
	Trust   *fittings.Trust
	// Hold keeps the host from exiting until release is called.
	Hold func() (release func())
}

// Manager owns a store's sandboxes.
type Manager struct {
	Options
	Images   *image.Library
	policy   workspace.Policy
	events   events
	sizes    sizes
	previews previews
	timers   timers
	pressure pressure
	ledger   ledger
	// preparing has the last word, by id, of each sandbox whose engine is being prepared.
	preparing sync.Map

	vault   *vault.Vault
	learner *registries.Learner
	exposed workspace.Exposed

	// naming is held from choosing a name until it is recorded.
	naming sync.Mutex

	mu        sync.Mutex
	sandboxes []*sandbox          // the oldest first
	byID      map[string]*sandbox // all of them
	byName    map[string]*sandbox // those not deleted
	closing   bool
}

type sandbox struct {
	id       string
	writing  sync.Mutex
	roster   *roster.Roster
	bridges  *bridges
	network  *gateway.Network
	forwards forwards
	talk     talk
	// wiring orders changes to the network's rules and ports. It is taken before writing.
	wiring sync.Mutex
	// staleEnv is set when the guest's environment is no longer what setUp would give it.
	staleEnv atomic.Bool

	work      *idle.Tracker
	agentWork agentWork
	vigil     atomic.Pointer[vigil] // nil unless it runs
	// busyWith is the health to show while an operation keeps the guest from answering.
	busyWith atomic.Pointer[api.Health]
	// alarmHold is set while the host must stay for an alarm. It is guarded by writing.
	alarmHold func()

	// Guarded by Manager.mu.
	record store.Sandbox
	queue  []*operation // the first is running

	// Owned by the running operation.
	machine engine.Machine // nil unless it holds memory
	release func()         // the machine's hold on the host
	session *link.Session  // nil unless it has programs; kept through a hibernation
	agent   agentLoan
	// unlinked says that session has yet to be carried on to machine.
	unlinked bool
}

// Open loads the records. Until TakeOver or Observe, they are as last written.
func Open(opts Options) (*Manager, error) {
	m := &Manager{
		Options: opts, policy: workspace.NewPolicy(string(opts.Home)),
		byID: map[string]*sandbox{}, byName: map[string]*sandbox{},
	}
	records, err := opts.Store.Sandboxes()
	if err != nil {
		return nil, err
	}
	if m.vault, err = vault.Open(opts.Store, opts.Home.VaultKey(), opts.Hold); err != nil {
		return nil, err
	}
	if err := m.openTimers(); err != nil {
		return nil, err
	}
	if m.learner, err = registries.Open(opts.Store, m.exposed.Holds); err != nil {
		return nil, err
	}
	m.Images, err = image.Open(image.Options{
		Store: opts.Store, Layers: opts.Engines, Check: opts.Engines.Named("").Check, Source: opts.ImageSource, Publish: m.events.publish, Hold: opts.Hold,
		Watch: m.learner.WatchImage, Recipe: m.recipe, RunRecipe: m.buildRecipe, Needed: m.neededBuilds, Scratch: string(opts.Home),
		Remote: image.Remote{Proxy: opts.Outside.Proxy, Roots: opts.Outside.Roots, Mirror: opts.Settings.Mirror, Exposed: m.exposed.Holds},
	})
	if err != nil {
		return nil, err
	}
	m.distrustFolders(records...)
	processes, err := opts.Store.Processes()
	for _, record := range records {
		m.add(record, processes[record.ID])
	}
	return m, err
}

// add is called with m.mu held, or before m is shared. It replaces a deleted sandbox of the same id.
func (m *Manager) add(record store.Sandbox, processes []store.Process) *sandbox {
	s := &sandbox{id: record.ID, roster: roster.New(m.Store, record.ID, m.Home.Processes(record.ID), processes), bridges: newBridges()}
	s.work = idle.NewTracker(func() { m.submit(s, m.forTraffic()) })
	s.network = m.Gateway.NewNetwork(m.Home.Network(s.id), func() { m.wakeForTraffic(s) }, s.work)
	if deleted := m.byID[s.id]; deleted != nil {
		m.sandboxes[slices.Index(m.sandboxes, deleted)] = s
	} else {
		m.sandboxes = append(m.sandboxes, s)
	}
	m.byID[s.id] = s
	m.setRecord(s, record)
	return s
}

// setRecord is called with m.mu held.
func (m *Manager) setRecord(s *sandbox, record store.Sandbox) {
	if m.byName[s.record.Name] == s {
		delete(m.byName, s.record.Name)
	}
	if s.record = record; record.State != api.Deleted {
		m.byName[record.Name] = s
	}
}

func (m *Manager) recordOf(s *sandbox) store.Sandbox {
	m.mu.Lock()
	defer m.mu.Unlock()
	return s.record
}

// edit changes a record in memory. The next transition writes it.
func (m *Manager) edit(s *sandbox, change func(*store.Sandbox)) {
	s.writing.Lock()
	defer s.writing.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&s.record)
}

// find takes an id or a name. A name that no living sandbox has stands for the
// last one that had it.
func (m *Manager) find(ref string) (*sandbox, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.byID[ref]; s != nil {
		return s, nil
	}
	if s := m.byName[ref]; s != nil {
		return s, nil
	}
	for i := len(m.sandboxes) - 1; i >= 0; i-- {
		if m.sandboxes[i].record.Name == ref {
			return m.sandboxes[i], nil
		}
	}
	return nil, api.Errorf(api.CodeNotFound, "there is no sandbox %.60q", ref).WithHint("lull ls --all")
}

func (m *Manager) all() []*sandbox {
	m.mu.Lock()
	defer m.mu.Unlock()
	return append([]*sandbox(nil), m.sandboxes...)
}

// Doctor checks what sandboxes need of this machine.
func (m *Manager) Doctor(ctx context.Context) []api.Check {
	check := image.Check()
	if _, ready := m.Images.Current(image.Lab); ready {
		check = api.Check{Name: check.Name, Status: api.CheckOK, Detail: "the lab image is ready"}
	}
	return append(m.Engines.Check(ctx), check, checkSpace(m.Home))
}
