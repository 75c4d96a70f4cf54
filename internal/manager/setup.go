package manager

import (
	"log/slog"

	"lull/api"
	"lull/internal/fittings"
	"lull/internal/image"
	"lull/internal/link"
	"lull/internal/settings"
)

// setUp gives the guest what it needs at each start and wake.
func (op *operation) setUp() error {
	r := op.current()
	setup := &link.Setup{Hostname: r.Name, Env: append(image.Env(r.Image), envList(r.Env)...), MaxTasks: maxTasks(r.MemoryMiB)}
	if r.Workspace != "" {
		setup.Share = &link.Share{Local: r.Local}
	}
	if r.RunsMain {
		setup.Main = r.Command
	}
	// This comes first, since the main command may want the agent at once.
	setup.Env = append(op.lendAgent(), setup.Env...)
	trust := op.manager.fit(setup)
	// A first boot is sure to want the certificates.
	for wanted := r.Boots == 1 && r.State == api.Starting; ; wanted = true {
		var input []byte
		if setup.Fittings.TrustFollows = wanted && len(trust) > 0; setup.Fittings.TrustFollows {
			input = trust
		}
		if reply, err := op.call(link.Request{Setup: setup}, input...); err != nil || wanted || !reply.WantsTrust {
			return err
		}
	}
}

// fit adds to setup what a guest takes from its host, but for the certificates, which it returns.
func (m *Manager) fit(setup *link.Setup) (trust []byte) {
	f := &link.Fittings{Sudo: m.Settings.Bool(settings.Sudo)}
	var err error
	if f.Zone, f.ZoneData, err = fittings.Zone(m.Settings.Text(settings.TimeZone)); err != nil {
		slog.Warn("read the time zone", "error", err)
		f.Zone, f.ZoneData, _ = fittings.Zone(fittings.HostZone)
	}
	if f.TrustSum, trust = m.trust.Current(); f.TrustSum != "" {
		// These two have lists of their own, and would not look in the system's.
		setup.Env = append([]string{"NODE_EXTRA_CA_CERTS=" + link.TrustBundle, "REQUESTS_CA_BUNDLE=" + link.TrustBundle}, setup.Env...)
	}
	setup.Fittings = f
	return trust
}
