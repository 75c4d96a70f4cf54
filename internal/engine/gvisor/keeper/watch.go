package keeper

import (
	"context"

	"lull/internal/engine/control"
	"lull/internal/engine/watch"
)

// startWatcher has the guest's watches in the workspace served. If there is none,
// the watcher is never given one.
func (k *keeper) startWatcher() {
	k.watcher = watch.New(watch.Options{Folder: k.workspace, ProcSelfFD: k.mounts.procSelfFD, Turn: &k.busy, Deliver: k.deliver})
	if k.workspace != nil {
		go k.serveWatches(control.Conn{Socket: k.sentry.watches})
	}
}

// serveWatches never waits for busy: a freeze waits for the guest's call that asks.
func (k *keeper) serveWatches(sentry control.Conn) {
	defer func() { _ = sentry.Close() }()
	for {
		var req control.Request
		files, err := sentry.Recv(&req)
		control.CloseFiles(files...)
		switch {
		case err != nil || req.Watch == nil:
			return
		case req.Op == control.OpUnwatch:
			k.watcher.Remove(req.Watch.ID)
		default:
			id, err := k.watcher.Add(string(req.Watch.Path), req.Watch.Mask)
			_ = sentry.Answer(control.Reply{Watch: id}, err)
		}
	}
}

func (k *keeper) deliver(events []control.Event) {
	for len(events) > 0 {
		n := max(control.Fitting(events), 1)
		// This fails only if the sentry has ended, and then so does the keeper.
		_ = k.sentry.Do(context.Background(), control.Request{Op: control.OpNotify, Events: events[:n]})
		events = events[n:]
	}
}
