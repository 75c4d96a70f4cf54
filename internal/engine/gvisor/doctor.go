package gvisor

import (
	"context"
	"io/fs"
	"os"
	"strings"

	"lull/api"
	"lull/internal/cgroup"
	"lull/internal/engine/gvisor/disktool"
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
	} else if e.parent().V2 {
		limits.Detail = "CPU, memory and process limits are set with cgroup v2"
	}
	return []api.Check{namespaces, limits}
}

func (e *Engine) probe(ctx context.Context) error {
	dir, err := os.MkdirTemp(e.path(trashDir), "probe-")
	if err != nil {
		return err
	}
	if err := e.tool(ctx, disktool.Probe, child{}, dir); err != nil {
		_ = e.remove(ctx, dir)
		if api.IsCode(err, api.CodeUnsupported) {
			return err
		}
		return explainRefusal(err)
	}
	return e.remove(ctx, dir)
}

// Limits implements engine.Engine. The guest's own kernel limits memory and processes.
func (e *Engine) Limits() api.Limits {
	dirs := e.parent().Dirs
	limits := api.Limits{CPU: dirs[cgroup.CPU] != "", Memory: true, Processes: true}
	if _, err := findFormatter(); err != nil {
		limits.DiskNote = err.Error()
	}
	limits.Disk = limits.DiskNote == ""
	var missing []string
	if !limits.CPU {
		missing = append(missing, "no CPU limit can be set")
	}
	if dirs[cgroup.Memory] == "" {
		missing = append(missing, "only the sandbox's own kernel limits its memory")
	}
	if len(missing) > 0 {
		limits.Note = strings.Join(missing, ", and ") + ", because this user has no cgroup to set limits in"
	}
	return limits
}

// findRestriction reads the settings by which systems keep users out of user
// namespaces. sysctl is /proc/sys.
func findRestriction(sysctl fs.FS, uid int) *api.Error {
	for _, r := range []struct {
		key, restricted, allowed, who string
		bindsRoot                     bool
	}{
		{"user.max_user_namespaces", "0", "15000", "this system", true},
		{"kernel.unprivileged_userns_clone", "0", "1", "this system", false},
		{"kernel.apparmor_restrict_unprivileged_userns", "1", "0", "AppArmor", false},
	} {
		value, err := fs.ReadFile(sysctl, strings.ReplaceAll(r.key, ".", "/"))
		if err == nil && strings.TrimSpace(string(value)) == r.restricted && (uid != 0 || r.bindsRoot) {
			return api.Errorf(api.CodeUnsupported, "%s restricts user namespaces, which Lull needs", r.who).
				WithHint("echo %s=%s | sudo tee /etc/sysctl.d/60-lull.conf && sudo sysctl --system", r.key, r.allowed)
		}
	}
	return nil
}
