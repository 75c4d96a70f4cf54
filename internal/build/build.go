// Package build keeps Lull's own programs in a store.
//
// Saved memory restores only under the programs that saved it, so each build is
// copied into the store and runs from there, whatever is installed later.
package build

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"lull/internal/durable"
)

// The programs of a build.
const (
	Host   = "lull-host"
	Keeper = "lull-keeper"
	Sentry = "lull-sentry"
	Guest  = "lull-guest"
)

// Build is a folder of programs, named for their hash.
type Build string

// ID returns the hash.
func (b Build) ID() string { return filepath.Base(string(b)) }

// Program returns the path of one program.
func (b Build) Program(name string) string { return filepath.Join(string(b), name) }

// Sibling returns another build in the same store.
func (b Build) Sibling(id string) Build { return Build(filepath.Join(filepath.Dir(string(b)), id)) }

// Own returns the build that the running program belongs to.
func Own() (Build, error) {
	self, err := os.Executable()
	return Build(filepath.Dir(self)), err
}

// Install copies programs into the folder builds, unless they are there.
func Install(programs fs.FS, builds string) (Build, error) {
	version, err := VersionOf(programs)
	if err != nil {
		return "", err
	}
	b := Build(filepath.Join(builds, version.Build))
	if _, err := os.Stat(string(b)); err == nil {
		if about := b.About(); compare(version, about.Version) > 0 {
			// On a full disk the build keeps its place in the order, and still runs.
			_ = b.setAbout(About{version, about.Sums})
		}
		return b, nil
	}
	if err := os.MkdirAll(builds, 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(builds, "draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	about := About{version, map[string]uint32{}}
	for _, name := range []string{Host, Keeper, Sentry, Guest} {
		if about.Sums[name], err = copyProgram(programs, name, draft); err != nil {
			return "", err
		}
	}
	if err := Build(draft).setAbout(about); err != nil {
		return "", err
	}
	// Another command may have got there first.
	if err := durable.Rename(draft, string(b)); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return b, nil
}

func copyProgram(programs fs.FS, name, dir string) (uint32, error) {
	from, err := programs.Open(name)
	if err != nil {
		return 0, err
	}
	defer func() { _ = from.Close() }()
	to, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE, 0o555)
	if err != nil {
		return 0, err
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, err = io.Copy(io.MultiWriter(to, sum), from)
	return sum.Sum32(), errors.Join(err, to.Sync(), to.Close())
}

// RemoveOthers removes the store's builds that are neither b nor needed. It
// spares new ones, which another command may be about to run.
func (b Build) RemoveOthers(needed []string) error {
	entries, err := os.ReadDir(filepath.Dir(string(b)))
	for _, entry := range entries {
		info, infoErr := entry.Info()
		if infoErr == nil && entry.Name() != b.ID() && !slices.Contains(needed, entry.Name()) && time.Since(info.ModTime()) > time.Minute {
			err = errors.Join(err, os.RemoveAll(string(b.Sibling(entry.Name()))))
		}
	}
	return err
}
