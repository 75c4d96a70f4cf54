package manager

import (
	"fmt"
	"hash/crc32"
	"log/slog"
	"slices"

	"lull/api"
	"lull/internal/ether"
	"lull/internal/fittings"
	"lull/internal/link"
	"lull/internal/settings"
	"lull/internal/store"
)

// setUp gives the guest what it needs at each start and wake.
func (op *operation) setUp() error {
	r := op.current()
	setup := &link.Setup{ID: r.ID, Hostname: r.Name, Env: op.guestEnv(r), MaxTasks: maxTasks(r.MemoryMiB)}
	if r.Workspace != "" {
		setup.Share = &link.Share{Local: r.Local}
	}
	if r.RunsMain {
		setup.Main = op.manager.mainCommand(r)
	}
	build := op.manager.imageOf(r)
	if setup.Image = (link.Image{User: build.Config.User, Workdir: build.Config.Workdir}); build.Agent != nil {
		setup.Image.State = build.Agent.State
	}
	trust := op.manager.fit(setup)
	if build.Agent != nil {
		setup.AgentFiles = op.manager.agentFiles(r, setup)
	}
	// Files that have never been booted are sure to want the certificates.
	unbooted := r.ForkOf == "" && !slices.Contains([]api.ImageKind{api.ImageAgent, api.ImageBuilt, api.ImageTemplate}, build.Kind)
	for wanted := unbooted && r.Boots == 1 && r.State == api.Starting; ; wanted = true {
		var input []byte
		if wanted {
			input = slices.Concat(trust...)
		}
		setup.Fittings.TrustFollows = len(input) > 0
		if reply, err := op.call(link.Request{Setup: setup}, input...); err != nil || wanted || !reply.WantsTrust {
			return err
		}
	}
}

// guestEnv is the environment of every command. Of two entries with one name, the later counts.
func (op *operation) guestEnv(r store.Sandbox) []string {
	op.sandbox.staleEnv.Store(false)
	_, mirrors := op.manager.registries(op.ctx, r)
	return slices.Concat(op.manager.imageOf(r).Config.Env, mirrors, op.lendAgent(), op.manager.vault.Env(r.ID), envList(r.Env))
}

// fit adds to setup what a guest takes from its host, but for the certificates, which it returns.
func (m *Manager) fit(setup *link.Setup) (trust [][]byte) {
	f := &link.Fittings{Sudo: m.Settings.Bool(settings.Sudo)}
	var err error
	if f.Zone, f.ZoneData, err = fittings.Zone(m.Settings.Text(settings.TimeZone)); err != nil {
		slog.Warn("read the time zone", "error", err)
		f.Zone, f.ZoneData, _ = fittings.Zone(fittings.HostZone)
	}
	sum, trusted := m.Trust.Current()
	own, err := m.Gateway.Authority()
	if err != nil {
		slog.Warn("a sandbox will not trust its gateway", "error", err)
	}
	f.TrustSum = fmt.Sprintf("%s+%08x", sum, crc32.ChecksumIEEE(own))
	// Many programs have lists of their own, and would not look in the system's.
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"} {
		setup.Env = slices.Insert(setup.Env, 0, name+"="+link.TrustBundle)
	}
	setup.Fittings, setup.Resolver = f, ether.Gateway.String()
	return [][]byte{trusted, own}
}
