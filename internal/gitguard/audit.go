package gitguard

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// What was made where no rule held is judged here, before a rule comes to hold.

// prepareMove passes, and makes safe, what is at from for being at to.
func (g *Guard) prepareMove(from, to string) error {
	fileType := g.kindOf(from)
	if fileType == 0 {
		// The rename will fail.
		return nil
	}
	now := view{Guard: g}
	// Under another name it could be rewritten while the host's git still has it open.
	if fileType == unix.S_IFREG && strings.HasPrefix(fold(path.Base(from)), "config") && now.ruleAt(from).settings && !now.ruleAt(to).settings {
		return refusal{from, errRewritten}
	}
	// A copy would be slow, and its lock file has been checked all along.
	if from == to+".lock" && now.ruleAt(from).index {
		return nil
	}
	after, err := g.prepareFolder(to)
	if err != nil {
		return err
	}
	after.from, after.to = from, to
	return after.audit(to, fileType == unix.S_IFDIR && (now.ruleAt(to).folder || after.isGitFolder(to) || after.inGitFolder(to)))
}

// prepareFolder audits p's folder, if making p would turn that into a git folder. It
// returns the view in which to judge p.
func (g *Guard) prepareFolder(p string) (view, error) {
	v, dir := view{Guard: g}, path.Dir(p)
	if other := otherMarker(p); other == "" || !g.has(dir, other) || v.isGitFolder(dir) {
		return v, nil
	}
	v.gitFolder = dir
	return v, v.audit(dir, true)
}

// audit passes what the view has at p, and if deep all below it. It then renews each
// file that it checked.
func (v view) audit(p string, deep bool) error {
	checked := map[string][]byte{}
	if err := v.inspect(p, deep, checked); err != nil {
		return err
	}
	for p, text := range checked {
		if err := v.replace(p, text); err != nil {
			return refusal{p, err}
		}
	}
	return nil
}

func (v view) inspect(p string, deep bool, checked map[string][]byte) error {
	at := v.now(p)
	fileType, linkTarget := v.describe(at)
	switch fileType {
	case 0:
		return nil
	case unknownType:
		return refusal{p, errors.New("it cannot be examined")}
	}
	r, err := v.admit(p, fileType, linkTarget)
	if err == nil && r.check != nil {
		var old []byte
		if p == v.to {
			old = v.vouchedAt(p)
		}
		if checked[at], err = v.read(at, r.limit()); err == nil && len(checked[at]) > 0 {
			err = r.check(p, old, checked[at])
		}
	}
	var names []string
	if err == nil && deep && fileType == unix.S_IFDIR {
		names, err = v.list(at)
	}
	if err != nil {
		return refusal{p, err}
	}
	for _, name := range names {
		if err := v.inspect(path.Join(p, name), deep, checked); err != nil {
			return err
		}
	}
	return nil
}

// vouchedAt returns the text that is in force at p, or at the file that p is a lock
// or a backup of. Whatever it has, the host put there or a check has passed.
func (g *Guard) vouchedAt(p string) []byte {
	text, _ := g.read(strings.TrimSuffix(strings.TrimSuffix(p, ".lock"), ".backup"), maxChecked)
	return text
}
