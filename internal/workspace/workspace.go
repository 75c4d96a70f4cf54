// Package workspace decides which host folders may be shared with a guest.
package workspace

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"lull/api"
)

var (
	// systemTrees are refused with all that is in them, but for exceptions.
	systemTrees = []string{"/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/proc", "/run", "/sbin", "/snap", "/sys", "/usr", "/var"}
	// commons hold many people's folders. Only what is in them can be shared.
	commons = []string{"/home", "/media", "/mnt", "/opt", "/run/media", "/srv", "/tmp", "/var/home", "/var/tmp", "/var/www"}
)

// Policy knows the folders that are special on this machine.
type Policy struct {
	Store string
	Homes []string
}

// NewPolicy returns the policy for the current user and their store.
func NewPolicy(store string) Policy {
	p := Policy{Store: store, Homes: []string{"/root"}}
	if home, err := os.UserHomeDir(); err == nil {
		p.Homes = append(p.Homes, home)
	}
	if u, err := user.Current(); err == nil {
		p.Homes = append(p.Homes, u.HomeDir)
	}
	return p
}

// Resolve returns path with its links followed, if that folder may be shared. It
// need not exist, and nothing is made.
func (p Policy) Resolve(path string) (string, error) {
	refuse := func(why string) (string, error) {
		return "", api.Errorf(api.CodeInvalid, "cannot share %q: %s", path, why).WithHint("name a project's own folder with --workspace DIR, or use --isolated")
	}
	if !filepath.IsAbs(path) {
		return refuse("the path is not absolute")
	}
	resolved, err := resolve(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return refuse(pathErr.Err.Error())
	} else if err != nil {
		return refuse(err.Error())
	}
	if !utf8.ValidString(resolved) || strings.ContainsFunc(resolved, unicode.IsControl) {
		return refuse("the path is not plain text")
	}
	// A dot-folder that is a link elsewhere is still where its programs look.
	for _, candidate := range []string{resolved, filepath.Clean(path)} {
		if why := p.objection(candidate); why != "" {
			return refuse(why)
		}
	}
	return resolved, nil
}

// Prepare checks a resolved path again, and makes the folder if it is missing.
func (p Policy) Prepare(path string) error {
	resolved, err := p.Resolve(path)
	if err == nil && resolved != path {
		// Another sandbox may have planted the link.
		err = api.Errorf(api.CodeInvalid, "cannot share %q: it now leads to %q", path, resolved)
	}
	if err != nil {
		return api.AsError(err).WithHint("put a real folder back at %s", path)
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return api.Errorf(api.CodeInvalid, "cannot make the folder to share: %v", err).WithHint("name a folder that you can write to with --workspace DIR")
	}
	return nil
}

func (p Policy) objection(path string) string {
	store, _ := resolve(p.Store)
	switch {
	case path == "/" || slices.Contains(commons, path):
		return "it is a system folder"
	case within(path, store):
		return "it is in Lull's store"
	}
	inHome := false
	for _, home := range p.homesNear(path) {
		below, _ := filepath.Rel(home, path)
		switch {
		case path == home:
			return "it is a home folder"
		case within(home, path):
			return "it holds a home folder"
		case within(path, home) && strings.HasPrefix(below, "."):
			return "it is in one of a home folder's dot-folders"
		}
		inHome = inHome || within(path, home)
	}
	in := func(dir string) bool { return within(path, dir) }
	switch {
	case within(store, path):
		return "it holds Lull's store"
	case !inHome && slices.ContainsFunc(systemTrees, in) && !slices.ContainsFunc(commons, in):
		return "it is a system folder"
	}
	return ""
}

// homesNear returns the known homes, and anyone's that path is in.
func (p Policy) homesNear(path string) (homes []string) {
	for _, home := range p.Homes {
		if resolved, err := resolve(home); err == nil && resolved != "/" && filepath.IsAbs(home) {
			homes = append(homes, resolved)
		}
	}
	for _, parent := range []string{"/home/", "/var/home/"} {
		if rest, ok := strings.CutPrefix(path, parent); ok {
			name, _, _ := strings.Cut(rest, "/")
			homes = append(homes, parent+name)
		}
	}
	return homes
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// resolve follows the links in the part of path that exists, which must be a folder.
func resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
			return "", syscall.ENOTDIR
		}
		return resolved, nil
	}
	path = filepath.Clean(path)
	if _, present := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return "", err
	} else if present == nil {
		return "", errors.New("a link in its path leads nowhere")
	}
	parent, err := resolve(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}
