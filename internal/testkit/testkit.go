// Package testkit gives tests the real things that they run on.
package testkit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"lull/internal/image"
)

// Root returns the top of the source tree.
func Root() string {
	dir, _ := os.Getwd()
	for dir != "/" {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Build brings bin/lull up to date, and returns it and the folder of its programs.
func Build() (lull, programs string, err error) {
	err = alone(func() error {
		if output, err := exec.Command("make", "-C", Root(), "build").CombinedOutput(); err != nil {
			return fmt.Errorf("make build: %w\n%s", err, output)
		}
		return nil
	})
	return filepath.Join(Root(), "bin", "lull"), filepath.Join(Root(), "cmd", "lull", "programs"), err
}

// LabTar returns a tar of the lab image, which is kept under bin between runs.
func LabTar() (path string, err error) {
	path = filepath.Join(Root(), "bin", "lab-"+runtime.GOARCH+".tar")
	return path, alone(func() error {
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		draft, err := os.Create(path + ".draft")
		if err != nil {
			return err
		}
		if err := errors.Join(image.Debian(context.Background(), draft, func(string) {}), draft.Close()); err != nil {
			return err
		}
		return os.Rename(draft.Name(), path)
	})
}

// alone keeps the test programs of several packages out of each other's way.
func alone(do func() error) error {
	lock, err := os.Open(filepath.Join(Root(), "Makefile"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	return do()
}

// Need ends a test whose prerequisite is missing. In CI that is a failure.
func Need(t testing.TB, have bool, what string) {
	t.Helper()
	if !have && os.Getenv("CI") != "" {
		t.Fatal("this test needs", what)
	} else if !have {
		t.Skip("this test needs", what)
	}
}

// Must returns v, or panics.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// OK ends the test if err is not nil.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless got is want.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.2000q, want %.2000q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Contains ends the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// RemoveAll removes a tree that may hold files of a guest's users.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	return exec.Command("unshare", "--map-auto", "--map-root-user", "rm", "-rf", dir).Run()
}
