package build

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"lull/api"
)

// The Makefile puts these beside the programs.
const (
	idFile = "id" // their hash
	// committedFile holds the Unix time of the source's commit. It may be missing or empty.
	committedFile = "committed"
)

// aboutFile is in each installed build.
const aboutFile = "about.json"

// IDOf returns the hash of programs.
func IDOf(programs fs.FS) (string, error) {
	id, err := fs.ReadFile(programs, idFile)
	if err != nil {
		return "", fmt.Errorf("this lull was built without its other programs; build it with make: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// VersionOf returns the version of the programs that the running command carries.
func VersionOf(programs fs.FS) (v api.Version, err error) {
	if v.Build, err = IDOf(programs); err != nil {
		return v, err
	}
	committed, _ := fs.ReadFile(programs, committedFile)
	v.Committed, _ = strconv.ParseInt(strings.TrimSpace(string(committed)), 10, 64)
	// This is the running file, even if another has since taken its name.
	if self, err := os.Stat("/proc/self/exe"); err == nil {
		v.Installed = self.ModTime().UnixMicro()
	}
	return v, nil
}

// Newer reports whether a is another build than b, and a later one. No two are each newer
// than the other.
func Newer(a, b api.Version) bool { return a.Build != b.Build && compare(a, b) > 0 }

func compare(a, b api.Version) int {
	return cmp.Or(cmp.Compare(a.Committed, b.Committed), cmp.Compare(a.Installed, b.Installed), cmp.Compare(a.Build, b.Build))
}

// About describes an installed build.
type About struct {
	// Version is the latest of any command that has carried the build. So the command that
	// starts a host never finds it replaced by one that it had itself replaced.
	api.Version
	// Sums has each program's checksum.
	Sums map[string]uint32 `json:"crc32c"`
}

// About describes the build. One that does not say is older than any that does.
func (b Build) About() (about About) {
	if data, err := os.ReadFile(b.Program(aboutFile)); err != nil || json.Unmarshal(data, &about) != nil {
		about = About{}
	}
	about.Build = b.ID()
	return about
}

func (b Build) setAbout(about About) error {
	data, _ := json.Marshal(about)
	draft := b.Program("draft-" + rand.Text())
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return os.Rename(draft, b.Program(aboutFile))
}
