// Package build keeps Lull's own programs in a store.
//
// Saved memory restores only under the programs that saved it, so each build is
// copied into the store and runs from there, whatever is installed later.
package build

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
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

// idFile, beside the programs that the Makefile builds, holds their hash.
const idFile = "id"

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

// IDOf returns the hash of programs.
func IDOf(programs fs.FS) (string, error) {
	id, err := fs.ReadFile(programs, idFile)
	if err != nil {
		return "", fmt.Errorf("this lull was built without its other programs; build it with make: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// Install copies programs into the folder builds, unless they are there.
func Install(programs fs.FS, builds string) (Build, error) {
	id, err := IDOf(programs)
	if err != nil {
		return "", err
	}
	b := Build(filepath.Join(builds, id))
	if _, err := os.Stat(string(b)); err == nil {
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
	for _, name := range []string{Host, Keeper, Sentry, Guest} {
		if err := copyProgram(programs, name, draft); err != nil {
			return "", err
		}
	}
	// Another command may have got there first.
	if err := durable.Rename(draft, string(b)); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return b, nil
}

func copyProgram(programs fs.FS, name, dir string) error {
	from, err := programs.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Sync(), to.Close())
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
