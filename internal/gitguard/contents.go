package gitguard

import (
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"
)

// A check passes the text that the file at path is to have in place of old. It may
// blank parts of text.
type check func(path string, old, text []byte) error

// maxChecked bounds each text that is checked.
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

// checkPointer is the check of a file named .git, which says where the git folder is.
// It passes the two kinds that git writes. A relative one leads only through a git
// folder, where the guest can make no link. An absolute one has the guest's path,
// which on most hosts leads nowhere.
func (g *Guard) checkPointer(at string, _, text []byte) error {
	target, labelled := strings.CutPrefix(string(text), "gitdir: ")
	target, ended := strings.CutSuffix(target, "\n")
	if labelled && ended && target == path.Clean(target) && !strings.ContainsFunc(target, unicode.IsControl) {
		if within(target, g.GuestPath) && (strings.Contains(target, "/modules/") || strings.Contains(target, "/worktrees/")) {
			return nil
		}
		names := strings.Split(target, "/")
		ups := slices.IndexFunc(names, func(name string) bool { return name != ".." })
		if ups >= 0 && ups < strings.Count(at, "/") && isSubmodule(names[ups:]) {
			return nil
		}
	}
	return errors.New("it does not lead to a submodule or worktree in the shared folder")
}

// isSubmodule passes .git/modules/NAME, and .git/worktrees/TREE/modules/NAME.
func isSubmodule(names []string) bool {
	return len(names) > 2 && names[0] == ".git" && (names[1] == "modules" || len(names) > 4 && names[1] == "worktrees" && names[3] == "modules")
}
