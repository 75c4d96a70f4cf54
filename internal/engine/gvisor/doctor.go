package gvisor

import (
	"context"
	"os"

	"lull/api"
	"lull/internal/engine/gvisor/disktool"
	"lull/internal/engine/keepers"
)

// Check implements engine.Engine. It tries the real thing, in the store.
func (e *Engine) Check(ctx context.Context) []api.Check {
	namespaces := api.Check{Name: "namespaces", Status: api.CheckOK, Detail: "user namespaces, overlayfs in the store and changes of owner all work"}
	if err := e.probe(ctx); err != nil {
		problem := api.AsError(err)
		namespaces.Status, namespaces.Detail, namespaces.Fix = api.CheckFailed, problem.Message, problem.Hint
		if namespaces.Fix == "" {
			namespaces.Fix = "use Linux 5.12 or later, and set LULL_HOME to a folder on ext4, XFS or Btrfs; inside a container, run it privileged"
		}
	}
	limits := api.Check{Name: "limits", Status: api.CheckOK, Detail: "CPU, memory and process limits are set with cgroup v1"}
	if note := e.Limits().Note; note != "" {
		limits.Status, limits.Detail = api.CheckWarning, note
		limits.Fix = "lull host stop && systemd-run --user --scope lull host start"
	} else if e.Parent().V2 {
		limits.Detail = "CPU, memory and process limits are set with cgroup v2"
	}
	return []api.Check{namespaces, limits}
}

func (e *Engine) probe(ctx context.Context) error {
	dir, err := os.MkdirTemp(e.Path(keepers.TrashDir), "probe-")
	if err != nil {
		return err
	}
	if err := e.tool(ctx, disktool.Probe, keepers.Child{}, dir); err != nil {
		_ = e.remove(ctx, dir)
		if api.IsCode(err, api.CodeUnsupported) {
			return err
		}
		return keepers.ExplainRefusal(err)
	}
	return e.remove(ctx, dir)
}

// Limits implements engine.Engine.
func (e *Engine) Limits() api.Limits {
	limits := e.Site.Limits()
	if _, err := findFormatter(); err != nil {
		limits.DiskNote = err.Error()
	}
	limits.Disk = limits.DiskNote == ""
	return limits
}
