package host

import (
	"errors"
	"time"

	"lull/internal/build"
	"lull/internal/engine"
	"lull/internal/engine/gvisor"
	"lull/internal/engine/vm"
	"lull/internal/fittings"
	"lull/internal/gateway"
	"lull/internal/home"
	"lull/internal/image"
	"lull/internal/keepalive"
	"lull/internal/manager"
	"lull/internal/settings"
	"lull/internal/store"
)

// parts is a store, opened.
type parts struct {
	build   build.Build
	manager *manager.Manager
	alive   *keepalive.Tracker
}

func open(h home.Home) (p parts, err error) {
	if p.build, err = build.Own(); err != nil {
		return p, err
	}
	db, err := store.Open(h.Database())
	if err != nil {
		return p, err
	}
	config, err := settings.Load(db)
	var engines *engine.Set
	if err == nil {
		engines, err = openEngines(h, p.build, config)
	}
	if err == nil {
		p.alive = keepalive.New(func() time.Duration { return config.Duration(settings.IdleTimeout) })
		trust := new(fittings.Trust)
		outside := gateway.HostNetwork(trust.Current)
		p.manager, err = manager.Open(manager.Options{
			Gateway: gateway.New(h.Authority(), outside), Outside: outside, Trust: trust,
			Home: h, Store: db, Settings: config, Engines: engines, ImageSource: image.Debian, Hold: p.alive.Hold,
		})
	}
	if err != nil {
		return p, errors.Join(err, db.Close())
	}
	return p, nil
}

func openEngines(h home.Home, b build.Build, config *settings.Settings) (*engine.Set, error) {
	first, err := gvisor.New(h.Engine(gvisor.Name), b)
	if err != nil {
		return nil, err
	}
	second, err := vm.New(vm.Options{Root: h.Engine(vm.Name), Build: b, Images: first, Accel: func() string { return config.Text(settings.VMAccel) }})
	if err != nil {
		return nil, err
	}
	engines := new(engine.Set)
	engines.Add(gvisor.Name, first)
	engines.Add(vm.Name, second)
	return engines, nil
}
