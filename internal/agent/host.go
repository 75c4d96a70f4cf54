package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Host says which of the host's files must not be read for a sandbox.
type Host struct {
	Store string
	// Exposed reports whether a guest could decide what is at a path.
	Exposed func(path string) bool
}

// find follows a path's links, unless they lead through a shared folder or into the store.
func (h Host) find(path string) (real string, info fs.FileInfo, err error) {
	if h.Exposed(path) {
		return "", nil, errors.New("it is in a shared folder, or is reached through one")
	}
	if real, err = filepath.EvalSymlinks(path); err != nil {
		return "", nil, err
	}
	if store, _ := filepath.EvalSymlinks(h.Store); store != "" && strings.HasPrefix(real+"/", store+"/") {
		return "", nil, errors.New("it is in Lull's store")
	}
	info, err = os.Stat(real)
	return real, info, err
}

func readSmall(path string, info fs.FileInfo, room int) ([]byte, error) {
	switch {
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > int64(room):
		return nil, fmt.Errorf("with it, the files would be over %d KiB", maxCarriedBytes>>10)
	case info.Size() == 0:
		// So says a file in /proc, whatever it holds.
		return nil, nil
	}
	return os.ReadFile(path)
}

// inHome expands a path that starts with ~/.
func inHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, rest)
}
