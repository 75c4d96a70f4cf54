package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// Exposed is the folders that guests can write, or once could. The host must run no
// program and read no settings from them.
type Exposed struct {
	mu      sync.Mutex
	folders map[string]bool
}

// Add notes folders, and drops from this process's PATH each entry that is relative or
// leads through one of them, as an activated .venv/bin does.
func (e *Exposed) Add(folders ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.folders == nil {
		e.folders = map[string]bool{}
	}
	for _, folder := range folders {
		e.folders[folder] = true
	}
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), e.holds)
	if len(path) == 0 {
		// To a shell, an empty PATH is the current folder.
		path = []string{"/usr/bin", "/bin"}
	}
	_ = os.Setenv("PATH", strings.Join(path, ":"))
}

// Holds reports whether a guest could decide what is at path.
func (e *Exposed) Holds(path string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.holds(path)
}

// holds follows links one step at a time. A path that enters a folder and leaves it by a
// link counts too, since a guest can change that link.
func (e *Exposed) holds(path string) bool {
	if !filepath.IsAbs(path) {
		return true
	}
	at, steps := "/", strings.Split(path, "/")
	for links := 0; len(steps) > 0; {
		next := filepath.Join(at, steps[0])
		if steps = steps[1:]; e.folders[next] || links > maxLinks {
			return true
		}
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		if links, steps = links+1, append(strings.Split(target, "/"), steps...); filepath.IsAbs(target) {
			at = "/"
		}
	}
	return false
}
