package gitguard

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The host's own settings and links can send its git to hooks and settings among
// a repository's ordinary files. This file finds those places.

// referrals is what one working folder's repository refers to.
type referrals struct {
	rules map[string]rule // by folded path; a seal also covers what is below
	// stamps are of all that the rules were made from.
	stamps map[string]stamp
}

const (
	maxRepositories = 1024
	maxLinks        = 40
	maxIncludeDepth = 10
)

var errReferred = errors.New("the host's git is set to run hooks from there")

// referredRule returns what the repositories above p ask of it.
func (v view) referredRule(p string) (found rule) {
	var folded string
	for work := range ancestors(p) {
		// What the view has moved has been judged as a whole.
		if v.now(work) != work || !v.has(work, ".git") {
			continue
		}
		for place, r := range v.referralsOf(work).rules {
			if folded == "" {
				folded = foldPath(p)
			}
			switch {
			case r.sealed != nil && within(folded, place) && (folded != place || !r.folder):
				return rule{sealed: r.sealed}
			case r.check != nil && strings.TrimSuffix(folded, ".lock") == place:
				found = r
			case within(place, folded) && found.check == nil:
				found = rule{folder: true}
			}
		}
	}
	return found
}

func foldPath(p string) string {
	names := strings.Split(p, "/")
	for i, name := range names {
		names[i] = fold(name)
	}
	return strings.Join(names, "/")
}

func (g *Guard) referralsOf(work string) *referrals {
	if kept, ok := g.referrals.Load(work); ok && kept.(*referrals).isCurrent(g) {
		return kept.(*referrals)
	}
	f := finder{Guard: g, work: work, referrals: &referrals{rules: map[string]rule{}, stamps: map[string]stamp{}}}
	f.readRepository()
	if g.found.Add(1)%maxRepositories == 0 {
		g.referrals.Clear()
	}
	g.referrals.Store(work, f.referrals)
	return f.referrals
}

func (r *referrals) isCurrent(g *Guard) bool {
	for p, old := range r.stamps {
		if g.stampOf(p) != old {
			return false
		}
	}
	return true
}

// finder gathers the referrals of the repository that works in one folder.
type finder struct {
	*Guard
	*referrals
	work string
}

// look notes that the referrals depend on p, and returns its type.
func (f finder) look(p string) uint32 {
	f.stamps[p] = f.stampOf(p)
	return f.stamps[p].fileType
}

func (f finder) readRepository() {
	own := path.Join(f.work, ".git")
	if f.kindOf(own) != unix.S_IFDIR && f.look(own) == unix.S_IFREG {
		text, _ := f.read(own, maxChecked)
		own = f.resolve(f.work, strings.TrimPrefix(strings.TrimSpace(string(text)), "gitdir: "))
	} else {
		own = f.resolve(f.work, ".git")
	}
	if own == "" {
		return
	}
	common := own
	if f.has(own, "commondir") {
		common = path.Dir(path.Dir(own))
	}
	f.readSettings(f.resolve(common, "config"), maxIncludeDepth)
	f.readSettings(f.resolve(own, "config.worktree"), maxIncludeDepth)
	f.readHooks(f.resolve(common, "hooks"))
}

func (f finder) readSettings(file string, depth int) {
	// Each file is read once, however often it is included.
	if _, seen := f.stamps[file]; file == "" || depth < 0 || seen {
		return
	}
	f.look(file)
	f.protect(file, rule{check: view{Guard: f.Guard}.checkConfig, settings: true})
	text, _ := f.read(file, maxChecked)
	settings, _ := parseConfig(text)
	for _, s := range settings {
		switch {
		case s.key == "core.hookspath":
			hooks := f.resolve(f.work, s.value)
			f.readHooks(hooks)
			// Husky's hooks, in .husky/_, run the scripts in .husky.
			if path.Base(hooks) == "_" {
				f.protect(path.Dir(hooks), rule{sealed: errReferred, folder: true})
			}
		case s.key == "include.path" || strings.HasPrefix(s.key, "includeif.") && strings.HasSuffix(s.key, ".path"):
			f.readSettings(f.resolve(path.Dir(file), s.value), depth-1)
		}
	}
}

func (f finder) readHooks(dir string) {
	if dir == "" {
		return
	}
	f.look(dir)
	f.protect(dir, rule{sealed: errReferred, folder: true})
	names, _ := f.list(dir)
	for _, name := range names {
		if !isSample(name) && f.kindOf(path.Join(dir, name)) == unix.S_IFLNK {
			f.protect(f.resolve(dir, name), rule{sealed: errReferred})
		}
	}
}

// protect leaves out what has a rule by its name, and what would close the whole
// working folder.
func (f finder) protect(p string, r rule) {
	dir, name := path.Split(p)
	if p != "" && !within(f.work, p) && (path.Base(dir) != ".git" || !slices.Contains([]string{"hooks", "config", "config.worktree"}, name)) {
		f.rules[foldPath(p)] = r
	}
}

// resolve returns where the host arrives by following target from dir, or "" if
// that is outside the folder. It seals the links on the way.
func (f finder) resolve(dir, target string) string {
	at := path.Join(f.HostPath, dir)
	if rest, ok := strings.CutPrefix(target, "~/"); ok {
		// The home folder is not known here, but is above the shared one if it matters.
		for home := range ancestors(f.HostPath) {
			if within(path.Join(home, rest), f.HostPath) {
				target = path.Join(home, rest)
			}
		}
	}
	inside := func() string {
		if !within(at, f.HostPath) {
			return ""
		}
		return path.Join("/", at[len(f.HostPath):])
	}
	for links := 0; target != ""; {
		if path.IsAbs(target) {
			at = "/"
		}
		var name string
		name, target, _ = strings.Cut(strings.TrimLeft(target, "/"), "/")
		target, at = strings.TrimLeft(target, "/"), path.Join(at, name)
		if p := inside(); p != "" && f.kindOf(p) == unix.S_IFLNK {
			if links++; links > maxLinks {
				return ""
			}
			f.look(p)
			f.protect(p, rule{sealed: errReferred})
			target, at = f.readLink(p)+"/"+target, path.Dir(at)
		}
	}
	return inside()
}
