package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"lull/api"
	"lull/internal/image"
	"lull/internal/settings"
	"lull/internal/store"
)

// Create makes a sandbox and, unless told not to, starts it. A request that is
// refused changes nothing.
func (m *Manager) Create(ctx context.Context, req api.CreateRequest, actor string) (api.Sandbox, error) {
	record, err := m.newRecord(req)
	if err == nil {
		err = m.Images.Available(ctx, record.Image)
	}
	if err == nil {
		record.Network, err = m.firstRules(ctx, req)
	}
	if err != nil {
		return api.Sandbox{}, err
	}
	access, err := m.admitAgent(ctx, record, req)
	if err != nil {
		return api.Sandbox{}, err
	}
	start := req.Start == nil || *req.Start
	op, err := m.register(record, req.ProjectFolder, m.firstOperation(byUser("create", actor), access, start, req.Prepare))
	if err != nil {
		return api.Sandbox{}, err
	}
	return m.outcome(ctx, op)
}

// firstOperation takes a sandbox from its record to stopped, or with start to running.
func (m *Manager) firstOperation(why cause, access api.Access, start, prepare bool) *operation {
	return &operation{cause: why, work: func(op *operation) error {
		op.startFlight(api.Creating)
		err := m.grantAtCreation(op.sandbox, access)
		if err != nil {
			return op.fail("create", err)
		}
		withDisk := start || prepare
		if !withDisk {
			// A disk costs little once its image is ready.
			_, withDisk = m.Images.Current(op.current().Image)
		}
		if withDisk {
			err = op.ensureDisk()
		}
		if err == nil && start {
			op.enter(api.Starting)
			err = op.boot(true)
		}
		switch {
		case err != nil:
			return op.fail("create", err)
		case start:
			op.enter(api.Running)
		default:
			op.enter(api.Stopped)
		}
		return nil
	}}
}

func newID(kind string) string { return kind + "_" + image.NewID() }

// newRecord checks a request and fills in the defaults.
func (m *Manager) newRecord(req api.CreateRequest) (store.Sandbox, error) {
	r := store.Sandbox{
		ID:     newID("sb"),
		Engine: cmp.Or(req.Engine, m.Settings.Text(settings.DefaultEngine)),
		CPUs:   m.Settings.Int(settings.DefaultCPUs),
		Env:    req.Env, Command: req.Command, Entrypoint: req.Entrypoint, SSHAgent: req.SSHAgent,
	}
	changes := api.SetRequest{CPUs: req.CPUs, MemoryMiB: req.MemoryMiB, DiskMiB: req.DiskMiB}
	if req.Name != "" {
		changes.Name = &req.Name
	}
	if req.Idle != "" {
		changes.Idle = &req.Idle
	}
	if req.ShutdownAfter != "" {
		changes.ShutdownAfter = &req.ShutdownAfter
	}
	if err := cmp.Or(checkChanges(changes), m.chooseImage(&r, req), checkEnv(req.Env), checkArgv(req.Command)); err != nil {
		return r, err
	}
	applyChanges(&r, changes)
	r.Limits = m.limitsOf(r)
	if !slices.Contains(m.Engines.Names(), r.Engine) {
		return r, invalid("there is no engine %.40q", r.Engine).WithHint("use --engine %s", strings.Join(m.Engines.Names(), " or --engine "))
	}
	if err := setSharing(&r, req); err != nil {
		return r, err
	}
	if req.Workspace == "" {
		return r, nil
	}
	if req.ProjectFolder {
		return r, invalid("workspace and project_folder exclude each other").WithHint("give only one")
	}
	var err error
	r.Workspace, err = m.policy.Resolve(req.Workspace)
	return r, err
}

// register names and records a new sandbox, or a deleted one made again, with first at the head of its queue.
func (m *Manager) register(r store.Sandbox, projectFolder bool, first *operation) (*operation, error) {
	m.naming.Lock()
	defer m.naming.Unlock()
	m.mu.Lock()
	closing := m.closing
	m.mu.Unlock()
	if closing {
		return nil, errClosing
	}
	if err := m.chooseName(&r, projectFolder); err != nil {
		return nil, err
	}
	if r.Workspace != "" {
		if err := m.policy.Prepare(r.Workspace); err != nil {
			return nil, err
		}
	}
	m.distrustFolders(r)
	t := api.Transition{Time: now(), From: r.State, To: api.Creating, Reason: first.reason, Actor: first.actor}
	r.State, r.Origin, r.Reason, r.CreatedAt, r.ChangedAt = t.To, api.Stopped, t.Reason, cmp.Or(r.CreatedAt, t.Time), t.Time
	if err := m.Store.Add(r, t); err != nil {
		return nil, explain("create "+r.Name, err, "lull doctor")
	}
	m.announce(r, t)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.submitLocked(m.add(r, nil), first), nil
}

// chooseName checks the name, or finds the first free one, and with it the project folder.
func (m *Manager) chooseName(r *store.Sandbox, projectFolder bool) error {
	given := r.Name != ""
	for n := 1; ; n++ {
		if !given {
			if r.Name = nameAfter(r.Image) + "-sandbox"; n > 1 {
				r.Name += fmt.Sprint("-", n)
			}
		}
		if err := m.checkNameFree(r.Name); err != nil && given {
			return err
		} else if err != nil {
			continue
		}
		if !projectFolder {
			return nil
		}
		projects, err := m.Settings.Folder(settings.ProjectsDir)
		if err != nil {
			return err
		}
		folder := filepath.Join(projects, r.Name)
		if !given && !isEmptyOrMissing(folder) {
			continue
		}
		if r.Workspace, err = m.policy.Resolve(folder); err != nil {
			return api.AsError(err).WithHint("lull config set %s DIR, or use --isolated", settings.ProjectsDir)
		}
		return nil
	}
}

// nameAfter returns the start of a name for a sandbox of that image: "python" for python:3.12.
func nameAfter(name string) string {
	name, _, _ = strings.Cut(name, "+")
	name, _, _ = strings.Cut(name, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	return cmp.Or(api.Legalize(fmt.Sprintf("%.24s", name)), "image")
}

func (m *Manager) checkNameFree(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName[name] != nil {
		return api.Errorf(api.CodeExists, "there is already a sandbox named %s", name).WithHint("choose another name, or: lull rm %s", name)
	}
	return nil
}

// isEmptyOrMissing also passes a path that cannot be reached, for the policy to explain.
func isEmptyOrMissing(folder string) bool {
	if info, err := os.Lstat(folder); err != nil || info.Mode().Type() != fs.ModeDir {
		return err != nil
	}
	dir, err := os.Open(folder)
	if err != nil {
		return false
	}
	defer func() { _ = dir.Close() }()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
