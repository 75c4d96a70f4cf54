package registries

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// installation is a tool as the host has it now.
type installation struct {
	tool    *tool
	program string   // empty if it has none
	env     []string // the host's variables that it heeds
	files   []string // those of its files that exist
	// stamp changes whenever its answer may have. A file that does not exist is not in it.
	stamp string
}

// finder finds the tools. A start or a wake waits for it, so it works out where to look
// only when the environment changes, and searches PATH only when one of its folders does.
type finder struct {
	mu       sync.Mutex
	environ  []string
	path     []string
	pathMark string
	places   []installation // whose files need not exist
}

func (f *finder) findAll() []installation {
	f.mu.Lock()
	defer f.mu.Unlock()
	if environ := os.Environ(); !slices.Equal(environ, f.environ) {
		f.environ, f.path, f.places = environ, searchPath(), nil
	}
	var mark []byte
	for _, dir := range f.path {
		mark, _ = appendMark(mark, dir)
	}
	if f.places == nil || f.pathMark != string(mark) {
		f.pathMark, f.places = string(mark), nil
		for i := range tools {
			f.places = append(f.places, f.locate(&tools[i]))
		}
	}
	all := make([]installation, len(f.places))
	for i, place := range f.places {
		all[i] = place.stamped()
	}
	return all
}

// searchPath leaves out relative folders, which mean nothing to a background process.
func searchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
}

func (f *finder) locate(t *tool) installation {
	found := installation{tool: t}
	for _, name := range t.programs {
		found.program = cmp.Or(found.program, f.lookPath(name))
	}
	if found.program == "" && len(t.programs) > 0 {
		return found
	}
	for _, entry := range f.environ {
		if name, value, _ := strings.Cut(entry, "="); value != "" && t.heeds(name) {
			found.env = append(found.env, entry)
		}
	}
	slices.Sort(found.env)
	found.files = slices.DeleteFunc(append(t.files(found), found.program), func(file string) bool { return !filepath.IsAbs(file) })
	return found
}

func (f *finder) lookPath(name string) string {
	for _, dir := range f.path {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// stamped keeps the files that exist, and adds those in any folder, which ends in a slash.
func (i installation) stamped() installation {
	var mark []byte
	places := i.files
	i.files = nil
	note := func(file string) (exists bool) {
		if mark, exists = appendMark(mark, file); exists {
			i.files = append(i.files, file)
		}
		return exists
	}
	for _, place := range places {
		if note(place) && strings.HasSuffix(place, "/") {
			entries, _ := os.ReadDir(place)
			for _, entry := range entries {
				note(place + entry.Name())
			}
		}
	}
	if len(mark)+len(i.env) > 0 {
		// It is hashed because a variable may hold a password.
		sum := sha256.Sum256(append(mark, strings.Join(i.env, "\x00")...))
		i.stamp = hex.EncodeToString(sum[:])
	}
	return i
}

// appendMark adds what changes when a file does. That is its change time, since npm gives
// every file of every version one modification time.
func appendMark(mark []byte, file string) (_ []byte, exists bool) {
	var st unix.Stat_t
	if unix.Stat(file, &st) != nil {
		return mark, false
	}
	mark = append(mark, file...)
	for _, n := range []int64{st.Size, st.Ctim.Nano(), int64(st.Ino)} {
		mark = binary.LittleEndian.AppendUint64(mark, uint64(n))
	}
	return mark, true
}

// variable returns one of the variables that the tool heeds, in any letter case.
func (i installation) variable(name string) (value string) {
	for _, entry := range i.env {
		if have, v, _ := strings.Cut(entry, "="); strings.EqualFold(have, name) {
			value = v
		}
	}
	return value
}

// inHome returns a path that is not absolute if there is no home folder.
func inHome(path string) string { return filepath.Join(os.Getenv("HOME"), path) }

func inConfig(path string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), inHome(".config")), path)
}

// inPrefix returns a path beside the bin folder of the tool's program.
func (i installation) inPrefix(path string) string { return filepath.Join(i.program, "../..", path) }
