package manager

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/gateway"
	"lull/internal/lifecycle"
	"lull/internal/policy"
	"lull/internal/settings"
	"lull/internal/store"
)

// A sandbox's rules change outside its queue of operations, so that a denial never waits.

func (m *Manager) policyOf(ctx context.Context, r store.Sandbox) policy.Policy {
	p := policy.Policy{Rules: r.Network, Models: slices.Concat(m.modelHosts(r), m.accountHosts(r))}
	if p.Mode == api.NetworkStandard || p.Mode == api.NetworkOpen {
		p.Registries, _ = m.registries(ctx, r)
	}
	return p
}

// rewire gives the gateway a sandbox's present rules and secrets. It goes by the registries that
// are known, and waits for no package manager.
func (m *Manager) rewire(s *sandbox) {
	atOnce, cancel := context.WithCancel(context.Background())
	cancel()
	s.wiring.Lock()
	defer s.wiring.Unlock()
	r := m.recordOf(s)
	s.network.Configure(gateway.Config{Sandbox: r.Name, Policy: m.policyOf(atOnce, r), Credentials: m.credentials(r)})
}

// pausedByUser says whether a user's pause stands after a transition. It lasts through the
// host's own doings, and through a verb that fails.
func pausedByUser(before bool, to api.State, byUser bool) bool {
	if byUser && (to == api.Pausing || to == api.Paused) {
		return true
	}
	return before && (lifecycle.InFlight(to) || !byUser && to != api.Running && lifecycle.Live(to))
}

// followState fits the network and the ports to a sandbox's new state.
func (m *Manager) followState(s *sandbox, r store.Sandbox) {
	// A stop thaws the programs, and the user may have paused them for what they were about to send.
	s.network.Cut(r.PausedByUser && (r.State == api.Stopping || r.State == api.Rebooting))
	if !lifecycle.InFlight(r.State) {
		if !lifecycle.Live(r.State) {
			s.network.Reset()
		}
		m.syncPorts(s, nil)
	}
}

// wired is a machine whose network stops and goes with it.
type wired struct {
	engine.Machine
	manager *Manager
	sandbox *sandbox
	plugged bool
}

func (w *wired) Freeze(ctx context.Context) error {
	w.sandbox.network.Freeze()
	return w.Machine.Freeze(ctx)
}

func (w *wired) Thaw(ctx context.Context) error {
	var plugging sync.WaitGroup
	if !w.plugged {
		plugging.Go(func() { w.plug(ctx) })
	}
	err := w.Machine.Thaw(ctx)
	if plugging.Wait(); err == nil {
		w.sandbox.network.Thaw()
	}
	return err
}

// plug can fail without failing a wake: the programs matter more than their network.
func (w *wired) plug(ctx context.Context) {
	w.manager.registries(ctx, store.Sandbox{})
	w.manager.rewire(w.sandbox)
	socket, err := w.Ethernet(ctx)
	if err == nil {
		err = w.sandbox.network.Plug(socket, w.ChecksFrames())
	}
	if w.plugged = err == nil; err != nil {
		slog.Warn("connect a sandbox's network", "sandbox", w.manager.recordOf(w.sandbox).Name, "error", err)
	}
}

func (w *wired) Kill(ctx context.Context) error {
	err := w.Machine.Kill(ctx)
	if err == nil {
		w.sandbox.network.Unplug()
	}
	return err
}

// probeConnections has the guest hear of each connection that did not outlast its doze, or its host.
func (op *operation) probeConnections() {
	network, session := op.sandbox.network, op.sandbox.session
	if network.Unsure() {
		go func() {
			connections, _ := session.Connections(context.Background())
			for _, c := range connections {
				network.Probe(c.Local, c.Remote)
			}
		}()
	}
}

func (op *operation) removeNetwork() error {
	s := op.sandbox
	op.manager.closePorts(s)
	s.network.Log.Close()
	return os.RemoveAll(op.manager.Home.Network(s.id))
}

// Network describes what a sandbox may reach.
func (m *Manager) Network(ref string) (api.Network, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Network{}, err
	}
	return m.describeNetwork(m.recordOf(s)), nil
}

func (m *Manager) describeNetwork(r store.Sandbox) api.Network {
	p := m.policyOf(context.Background(), r)
	v := api.Network{
		Mode: modeOf(p.Rules), Allow: policy.Texts(p.Allow), Deny: policy.Texts(p.Deny), Private: map[string][]string{},
		Models: []string{}, ReadOnly: []string{},
	}
	if v.Mode != api.NetworkNone {
		v.Models = slices.Compact(slices.Sorted(slices.Values(policy.Texts(p.Models))))
	}
	if v.Mode == api.NetworkStandard {
		v.ReadOnly = slices.Compact(slices.Sorted(slices.Values(policy.Texts(p.ReadOnlyHosts()))))
	}
	v.Unreached = map[string]string{}
	for _, c := range m.credentials(r) {
		if len(c.Hosts) > 0 && !slices.ContainsFunc(c.Hosts, p.Reaches) {
			v.Unreached[c.Name] = gateway.AllowCommand(r.Name, c.Hosts[0].String())
		}
	}
	for rule, addrs := range p.Private {
		for _, addr := range addrs {
			v.Private[rule.String()] = append(v.Private[rule.String()], addr.String())
		}
	}
	return v
}

func modeOf(rules policy.Rules) api.NetworkMode { return cmp.Or(rules.Mode, api.NetworkNone) }

// ChangeNetwork changes a sandbox's rules. What they now refuse has ended when it returns.
func (m *Manager) ChangeNetwork(ctx context.Context, ref string, req api.NetworkChange) (api.Network, error) {
	s, err := m.find(ref)
	if err != nil {
		return api.Network{}, err
	}
	change, err := m.prepareChange(ctx, req)
	if err == nil {
		err = m.amend(s, "change the network of", func(r *store.Sandbox) (err error) {
			if r.Network, err = r.Network.With(change); api.IsCode(err, api.CodeNotFound) {
				return api.AsError(err).WithHint("lull net show %s", r.Name)
			}
			return err
		})
	}
	if err != nil {
		return api.Network{}, err
	}
	m.networkChanged(s)
	return m.Network(s.id)
}

func (m *Manager) firstRules(ctx context.Context, req api.CreateRequest) (rules policy.Rules, err error) {
	if rules.Mode, err = policy.ParseMode(cmp.Or(string(req.Network), m.Settings.Text(settings.DefaultNetwork))); err != nil {
		return rules, err
	}
	change, err := m.prepareChange(ctx, api.NetworkChange{Allow: req.Allow, Deny: req.Deny})
	if err != nil {
		return rules, err
	}
	return rules.With(change)
}

// prepareChange checks a request, and resolves the names that it allows.
func (m *Manager) prepareChange(ctx context.Context, req api.NetworkChange) (policy.Change, error) {
	change, err := policy.ParseChange(req)
	if err != nil {
		return change, err
	}
	var lookups errgroup.Group
	lookups.SetLimit(32)
	found := make([][]netip.Addr, len(change.Allow))
	for i, rule := range change.Allow {
		if rule.Exact() && rule.Name() != api.HostName {
			lookups.Go(func() error {
				found[i] = m.Gateway.Resolve(ctx, rule.Name())
				return nil
			})
		}
	}
	_ = lookups.Wait()
	change.Addresses = map[string][]netip.Addr{}
	for i, rule := range change.Allow {
		change.Addresses[rule.Name()] = found[i]
	}
	return change, context.Cause(ctx)
}

// amend durably changes the record of a sandbox that is not deleted, unless change refuses.
func (m *Manager) amend(s *sandbox, doing string, change func(*store.Sandbox) error) error {
	s.wiring.Lock()
	defer s.wiring.Unlock()
	r := m.recordOf(s)
	if r.State == api.Deleted || r.State == api.Deleting {
		return lifecycle.Refusal(api.Verb(doing), r.Name, api.Deleted)
	}
	if err := change(&r); err != nil {
		return err
	}
	if err := m.update(s, func(now *store.Sandbox) { now.Network, now.Ports = r.Network, r.Ports }); err != nil {
		return explain(doing+" "+r.Name, err, "lull doctor")
	}
	return nil
}

// NetworkLog returns a function that gives each a sandbox's verdicts, as gateway.Log.Read does.
func (m *Manager) NetworkLog(ctx context.Context, ref string, follow bool) (read func(each func([]api.Verdict) error) error, err error) {
	s, err := m.find(ref)
	return func(each func([]api.Verdict) error) error {
		return s.network.Log.Read(ctx, follow && m.recordOf(s).State != api.Deleted, func(verdicts []api.Verdict) error {
			name := m.recordOf(s).Name
			for i, v := range verdicts {
				if v.Rule != "" {
					verdicts[i].Command = gateway.AllowCommand(name, v.Rule)
				}
			}
			return each(verdicts)
		})
	}, err
}
