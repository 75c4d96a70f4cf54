package host

import (
	"errors"
	"time"

	"lull/internal/build"
	"lull/internal/engine/gvisor"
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
	engine, err := gvisor.New(h.Engine(gvisor.Name), p.build)
	if err != nil {
		return p, err
	}
	db, err := store.Open(h.Database())
	if err != nil {
		return p, err
	}
	config, err := settings.Load(db)
	if err == nil {
		p.alive = keepalive.New(func() time.Duration { return config.Duration(settings.IdleTimeout) })
		trust := new(fittings.Trust)
		outside := gateway.HostNetwork(trust.Current)
		p.manager, err = manager.Open(manager.Options{
			Gateway: gateway.New(h.Authority(), outside), Outside: outside, Trust: trust,
			Home: h, Store: db, Settings: config, EngineName: gvisor.Name, Engine: engine, ImageSource: image.Debian, Hold: p.alive.Hold,
		})
	}
	if err != nil {
		return p, errors.Join(err, db.Close())
	}
	return p, nil
}
