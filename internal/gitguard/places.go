package gitguard

import (
	"errors"
	"path"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"
)

// rule is what may be at one path. The zero rule allows anything.
type rule struct {
	// sealed says why nothing may be made or written there.
	sealed error
	// folder allows only a real folder.
	folder bool
	// check allows only a regular file that passes it, or the folder named .git.
	check check
	// settings marks a file whose old contents are the user's, and not to be lost.
	settings bool
	index    bool
}

// limit bounds the size of a file that is checked.
func (r rule) limit() int64 {
	if r.index {
		return maxIndex
	}
	return maxChecked
}

var (
	errHook   = errors.New("the host's git would run it as a hook")
	errRemote = errors.New("the host's git would read it as a remote")
)

// sealedFolders are those of a git folder that take only samples.
var sealedFolders = map[string]error{"hooks": errHook, "remotes": errRemote, "branches": errRemote}

// markers are the names that, together, make a folder a git folder.
var markers = [][2]string{{"objects", "refs"}, {"HEAD", "commondir"}}

// view is the folder as it would be after a change. The zero change leaves it as it is.
type view struct {
	*Guard
	// What is now at from is seen at to.
	from, to string
	// gitFolder is seen as one, whatever it holds.
	gitFolder string
}

// now returns where what the view has at p is.
func (v view) now(p string) string {
	if v.to != "" && within(p, v.to) {
		return v.from + p[len(v.to):]
	}
	return p
}

// isGitFolder reports whether git could take settings or hooks from dir. Git goes by
// what a folder holds, not by its name, and asks for no HEAD in a commondir.
func (v view) isGitFolder(dir string) bool {
	if dir == v.gitFolder || fold(path.Base(dir)) == ".git" {
		return true
	}
	dir = v.now(dir)
	for _, pair := range markers {
		if v.has(dir, pair[0]) && v.has(dir, pair[1]) {
			return true
		}
	}
	return false
}

func (v view) inGitFolder(p string) bool {
	for dir := range ancestors(p) {
		if v.isGitFolder(dir) {
			return true
		}
	}
	return false
}

func (v view) ruleAt(p string) rule {
	dir, name := path.Dir(p), fold(path.Base(p))
	for above := range ancestors(p) {
		if why := sealedFolders[fold(path.Base(above))]; why != nil && v.isGitFolder(path.Dir(above)) && !isSample(name) {
			return rule{sealed: why}
		}
	}
	referred := v.referredRule(p)
	var r rule
	owner := dir
	// The host's git would rename its lock file into place, whoever had replaced it.
	switch in, file := fold(path.Base(dir)), strings.TrimSuffix(name, ".lock"); {
	case referred.sealed != nil:
		return referred
	case name == ".git":
		return rule{check: v.checkPointer}
	case file == "config" || file == "config.worktree":
		r = rule{check: v.checkConfig, settings: true}
	case isIndex(name):
		r = rule{check: v.checkIndex, index: true}
	case name == "commondir":
		r = rule{check: checkCommonDir}
	case sealedFolders[name] != nil:
		r = rule{folder: true}
	case in == "rebase-merge" && strings.HasPrefix(name, "git-rebase-todo"):
		r, owner = rule{check: checkTodo}, path.Dir(dir)
	case in == "rebase-merge" && name == "strategy":
		r, owner = rule{check: checkStrategy}, path.Dir(dir)
	case in == "sequencer" && file == "opts":
		r, owner = rule{check: checkPickOptions}, path.Dir(dir)
	default:
		return referred
	}
	if v.isGitFolder(owner) {
		return r
	}
	return referred
}

func isSample(name string) bool { return strings.HasSuffix(name, ".sample") }

// admit returns the rule at p, if it allows a file of that type there.
func (v view) admit(p string, fileType uint32, linkTarget string) (rule, error) {
	r := v.ruleAt(p)
	switch {
	case r.sealed != nil:
		return r, r.sealed
	case fileType == unix.S_IFDIR && fold(path.Base(p)) == ".git":
		return rule{}, nil
	case r.folder && fileType != unix.S_IFDIR:
		return r, errors.New("the host's git looks there, so it must be a real folder")
	case r.check != nil && fileType != unix.S_IFREG:
		return r, errors.New("the host's git reads it, so it must be a plain file")
	// Git makes one such link, to learn whether it can make any.
	case fileType == unix.S_IFLNK && linkTarget != "testing" && v.inGitFolder(p):
		return r, errors.New("the host's git would write through a link in its own folder")
	}
	return r, nil
}

// otherMarker returns the marker that goes with p's name, if that is one.
func otherMarker(p string) string {
	name := fold(path.Base(p))
	for _, pair := range markers {
		for i, marker := range pair {
			if strings.EqualFold(name, marker) {
				return pair[1-i]
			}
		}
	}
	return ""
}

var foldedLetters = strings.NewReplacer("ſ", "s", "ﬁ", "fi", "ﬅ", "st", "ﬆ", "st", "ß", "ss")

// fold maps together the names that some file system takes for the same one.
func fold(name string) string {
	name = strings.ToLower(name)
	if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		name = strings.Map(func(r rune) rune {
			if unicode.In(r, unicode.Cf, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) {
				return -1
			}
			return r
		}, foldedLetters.Replace(name))
	}
	if name = strings.TrimRight(name, ". "); name == "git~1" {
		return ".git"
	}
	return name
}
