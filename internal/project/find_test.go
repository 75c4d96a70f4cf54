package project

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "lull/internal/testkit"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
	OK(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestFindTakesTheNearest(t *testing.T) {
	top := t.TempDir()
	deep := filepath.Dir(write(t, top+"/a/b/c/other", ""))
	Equal(t, Must(Find(deep, top)), "")
	outer := write(t, top+"/lull.yaml", "")
	Equal(t, Must(Find(deep, "")), outer)
	Equal(t, Must(Find(deep, top)), "")
	OK(t, os.Chmod(top, 0o777|os.ModeSticky))
	Equal(t, Must(Find(deep, "")), "")

	inner := write(t, top+"/a/lull.yml", "")
	Equal(t, Must(Find(deep, "")), inner)
	write(t, top+"/a/lull.yaml", "")
	_, err := Find(deep, "")
	Contains(t, err.Error(), "has both")
	write(t, top+"/a/b/Lull.YAML", "")
	_, err = Find(deep, "")
	Contains(t, err.Error(), "Lull.YAML", "lower case")
}

func TestLoadTakesOnlyAPlainFile(t *testing.T) {
	for says, plant := range map[string]func(path string) error{
		"it is a link":       func(path string) error { return os.Symlink(write(t, t.TempDir()+"/private", "cpus: 1"), path) },
		"not a regular file": func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"a regular file":     func(path string) error { return os.Mkdir(path, 0o700) },
		"over 64 KiB":        func(path string) error { return os.Truncate(write(t, path, strings.Repeat("#", 100)), 1<<36) },
	} {
		dir := t.TempDir()
		OK(t, plant(dir+"/lull.yaml"))
		_, err := Load(Must(Find(dir, "")), dir)
		Contains(t, err.Error(), says)
	}
}

func TestLoadRefusesAStrangersFile(t *testing.T) {
	Need(t, os.Geteuid() == 0, "root")
	dir := t.TempDir()
	path := write(t, dir+"/lull.yaml", "cpus: 1")
	OK(t, os.Chown(path, 4321, 4321))
	_, err := Load(path, dir)
	Contains(t, err.Error(), "another user (4321)")
	// Root at work in someone's project has chosen that project.
	OK(t, os.Chown(dir, 4321, 4321))
	Equal(t, Must(Load(path, dir)).CPUs, 1)
}
