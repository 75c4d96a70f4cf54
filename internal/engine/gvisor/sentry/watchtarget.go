package sentry

import (
	"context"

	gvcontext "gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/state"

	"lull/internal/engine/control"
)

// watchTarget is a dentry that is in no file system, and holds the guest's watches
// on one of the keeper's. It implements vfs.DentryImpl, and is saved with the kernel.
type watchTarget struct {
	dentry  vfs.Dentry
	id      uint64
	watches vfs.Watches
}

func newWatchTarget(id uint64) *watchTarget {
	t := &watchTarget{id: id}
	t.dentry.Init(t)
	return t
}

func (*watchTarget) IncRef()                                                            {}
func (*watchTarget) TryIncRef() bool                                                    { return true }
func (*watchTarget) DecRef(gvcontext.Context)                                           {}
func (*watchTarget) InotifyWithParent(gvcontext.Context, uint32, uint32, vfs.EventType) {}
func (t *watchTarget) Watches() *vfs.Watches                                            { return &t.watches }

func (t *watchTarget) OnZeroWatches(gvcontext.Context) {
	hostWatches.mu.Lock()
	defer hostWatches.mu.Unlock()
	// Another watcher may have come since.
	if hostWatches.targets[t.id] == t && t.watches.Size() == 0 {
		unwatch(t.id)
	}
}

// unwatch needs hostWatches.mu.
func unwatch(id uint64) {
	delete(hostWatches.targets, id)
	_ = hostWatches.keeper.Send(control.Request{Op: control.OpUnwatch, Watch: &control.Watch{ID: id}})
}

func init() { state.RegisterStruct((*watchTarget)(nil)) }

func (*watchTarget) StateTypeName() string { return "lull/sentry.watchTarget" }
func (*watchTarget) StateFields() []string { return []string{"dentry", "id", "watches"} }

func (t *watchTarget) StateSave(sink state.Sink) {
	sink.Save(0, &t.dentry)
	sink.Save(1, &t.id)
	sink.Save(2, &t.watches)
}

func (t *watchTarget) StateLoad(_ context.Context, source state.Source) {
	source.Load(0, &t.dentry)
	source.Load(1, &t.id)
	source.Load(2, &t.watches)
	source.AfterLoad(func() {
		hostWatches.mu.Lock()
		defer hostWatches.mu.Unlock()
		hostWatches.targets[t.id] = t
	})
}
