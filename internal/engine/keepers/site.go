// Package keepers is the host's side of an engine whose machines each stand behind a keeper:
// the layout of its folder, starting and finding keepers, and the life of saved memory.
package keepers

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"lull/api"
	"lull/internal/build"
	"lull/internal/cgroup"
	"lull/internal/durable"
)

// The folders of a Site.
const (
	DisksDir = "disks" // one folder for each sandbox
	TrashDir = "trash" // drafts, and what is being removed
	runsDir  = "runs"  // one record for each keeper
)

// What a sandbox's folder holds, beside its keeper's lock and socket.
const (
	ManifestFile = "manifest.json"
	MemoryDir    = "memory"
)

// Site is an engine's folder, and the keepers that work in it.
type Site struct {
	Root   string
	Build  build.Build
	Parent func() cgroup.Group
	// Remove removes a tree in Root.
	Remove func(ctx context.Context, path string) error

	programs []string // those of a build that run a machine, beside the guest
	newer    sync.Map // what Newer has answered, by build
}

// NewSite makes a Site's folders, and those of dirs.
func NewSite(root string, b build.Build, programs []string, dirs ...string) (*Site, error) {
	for _, dir := range append(dirs, DisksDir, runsDir, TrashDir) {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o700); err != nil {
			return nil, err
		}
	}
	remove := func(_ context.Context, path string) error { return os.RemoveAll(path) }
	return &Site{Root: root, Build: b, Parent: cgroup.Parent(), Remove: remove, programs: programs}, nil
}

// Path returns that of something in Root.
func (s *Site) Path(parts ...string) string {
	return filepath.Join(append([]string{s.Root}, parts...)...)
}

// Scratch returns an unused path that Tidy will clear.
func (s *Site) Scratch() string { return s.Path(TrashDir, rand.Text()) }

// Install makes a synced draft the disk of that id, and frees the one that it replaces.
func (s *Site) Install(ctx context.Context, draft, id string) error {
	replaced, err := durable.Swap(draft, s.Path(DisksDir, id))
	if replaced || err != nil {
		err = errors.Join(err, s.Remove(ctx, draft))
	}
	return err
}

// Exchange implements engine.Engine.
func (s *Site) Exchange(id, idle string) error {
	replaced, err := durable.Swap(s.Path(DisksDir, idle), s.Path(DisksDir, id))
	if err == nil && !replaced {
		return errors.New("there was no disk to exchange")
	}
	return err
}

// HasDisk implements engine.Engine.
func (s *Site) HasDisk(id string) bool {
	_, err := os.Lstat(s.Path(DisksDir, id))
	return err == nil
}

// RemoveDisk implements engine.Engine. It needs no free space.
func (s *Site) RemoveDisk(ctx context.Context, id string) error {
	if _, err := os.Lstat(s.Path(DisksDir, id)); err != nil {
		return IgnoreMissing(err)
	}
	return s.Remove(ctx, s.Path(DisksDir, id))
}

// Limits says which limits, other than a disk's, can be enforced. The guest's own kernel limits
// memory and processes.
func (s *Site) Limits() api.Limits {
	dirs := s.Parent().Dirs
	limits := api.Limits{CPU: dirs[cgroup.CPU] != "", Memory: true, Processes: true}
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

// Tidy clears what an interrupted host left, and returns the origin of each machine and saved memory.
func (s *Site) Tidy(ctx context.Context) (needed []Origin, err error) {
	runs, err := os.ReadDir(s.Path(runsDir))
	if err != nil {
		return nil, err
	}
	for _, entry := range runs {
		if r, _ := s.RunOf(entry.Name()); s.KeeperPID(entry.Name()) != 0 {
			needed = append(needed, r.Origin)
		} else {
			s.release(entry.Name(), r)
		}
	}
	disks, err := os.ReadDir(s.Path(DisksDir))
	if err != nil {
		return nil, err
	}
	// A manifest that cannot be read may yet be put right, and any build may be the one it needs.
	var unread error
	for _, entry := range disks {
		var m Saved
		if err := ReadJSON(s.Path(DisksDir, entry.Name(), MemoryDir, ManifestFile), &m); err == nil {
			needed = append(needed, m.Origin)
		} else {
			unread = errors.Join(unread, IgnoreMissing(err))
		}
	}
	trash, err := os.ReadDir(s.Path(TrashDir))
	for _, entry := range trash {
		err = errors.Join(err, s.Remove(ctx, s.Path(TrashDir, entry.Name())))
	}
	return needed, errors.Join(err, unread)
}
