package gitguard

import (
	"errors"
	"path"
	"regexp"
	"strings"
)

// A check passes the text that the file at path is to have in place of old. It may
// blank parts of text.
type check func(path string, old, text []byte) error

// maxChecked bounds a file that is checked.
const maxChecked = 1 << 20

var isBuiltInStrategy = oneOf("ort recursive resolve octopus ours subtree")

// checkTodo is the check of the steps of a rebase.
func checkTodo(_ string, old, text []byte) error {
	had := map[string]bool{}
	for line := range strings.Lines(string(old)) {
		had[strings.TrimSpace(line)] = true
	}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); !had[line] && (strings.HasPrefix(line, "exec") || strings.HasPrefix(line, "x")) {
			return errors.New("it has a step that runs a command")
		}
	}
	return nil
}

// checkStrategy is the check of a rebase's merge strategy, which names a program.
func checkStrategy(_ string, _, text []byte) error {
	if !isBuiltInStrategy(strings.TrimSuffix(string(text), "\n")) {
		return errors.New("it names a merge strategy that is not git's own")
	}
	return nil
}

// checkPickOptions is checkStrategy for a cherry-pick or a revert.
func checkPickOptions(_ string, old, text []byte) error {
	return checkSettings(old, text, func(s placed) bool { return s.key != "options.strategy" || isBuiltInStrategy(s.value) })
}

// checkCommonDir lets a linked worktree take its settings only from the repository
// that holds it.
func checkCommonDir(at string, _, text []byte) error {
	if string(text) != "../..\n" || path.Base(path.Dir(path.Dir(at))) != "worktrees" {
		return errors.New("it leads to another folder's settings")
	}
	return nil
}

// The pointers that git writes. A relative one passes only through a git folder,
// where the guest can make no link. An absolute one has the guest's path, which
// on most hosts leads nowhere.
var (
	relativePointer = regexp.MustCompile(`^gitdir: ((?:\.\./)*)(\.git/(?:worktrees/[^/\n]+/)?modules/[^\n]+)\n$`)
	absolutePointer = regexp.MustCompile(`^gitdir: (/[^\n]+/(?:worktrees|modules)/[^\n]+)\n$`)
)

// checkPointer is the check of a file named .git, which says where the git folder is.
func (g *Guard) checkPointer(at string, _, text []byte) error {
	isClean := func(p string) bool { return p == path.Clean(p) && !strings.ContainsAny(p, "\x00\r") }
	if m := relativePointer.FindStringSubmatch(string(text)); m != nil && isClean(m[2]) && len(m[1])/len("../") < strings.Count(at, "/") {
		return nil
	}
	if m := absolutePointer.FindStringSubmatch(string(text)); m != nil && isClean(m[1]) && within(m[1], g.GuestPath) {
		return nil
	}
	return errors.New("it does not lead to a submodule or worktree in the shared folder")
}
