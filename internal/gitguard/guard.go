// Package gitguard keeps a guest from planting, in a shared folder, a hook or a
// setting that the host's git would run.
//
// A file server makes each change through a Guard; removals need none. A path is
// clean, starts with "/" at the top of the folder, and passes through no link. The
// server lets no other call overlap a rename, so that a path stays true.
//
// In a git folder, hooks take only samples, no link is made, and each file that can
// name a program or a path holds only what was checked. A folder is audited whole before
// it becomes a git folder or moves into one.
package gitguard

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Options describes the folder.
type Options struct {
	// Root is a descriptor of the folder.
	Root int
	// HostPath and GuestPath are where each side has it.
	HostPath, GuestPath string
	// Made is given each file that the guard makes, to set its owner.
	Made func(fd int)
	// Report is given one line for each refusal.
	Report func(line string)
}

// Guard guards one folder. A refusal is EACCES.
type Guard struct {
	Options
	// mu is held from a check until its change is made: for writing, if the change
	// can alter the rule at another path.
	mu sync.RWMutex

	// emptied counts the checked files that have been cut to nothing.
	emptied atomic.Uint64

	referrals sync.Map // by working folder
	found     atomic.Uint64
}

// New returns a guard.
func New(opts Options) *Guard { return &Guard{Options: opts} }

// refusal is why the file at a path is not allowed.
type refusal struct {
	path string
	why  error
}

func (r refusal) Error() string { return r.why.Error() }

// refuse reports why p is not allowed, unless why is nil.
func (g *Guard) refuse(p string, why error) error {
	if why == nil {
		return nil
	}
	if inner, ok := errors.AsType[refusal](why); ok {
		p = inner.path
	}
	g.Report(fmt.Sprintf("refused %.300q: %v (to allow it, create the sandbox with --allow-git-hooks)", path.Join(g.GuestPath, p), why))
	return unix.EACCES
}

// Create calls create if a file of that type, or a link to linkTarget, may be made at
// p. If it returns a Writer, all writing to the new file must go through that.
func (g *Guard) Create(p string, fileType uint32, linkTarget string, create func() error) (*Writer, error) {
	defer g.lockFor(p)()
	var r rule
	v, err := g.prepareFolder(p)
	if err == nil {
		r, err = v.admit(p, fileType, linkTarget)
	}
	if err != nil {
		return nil, g.refuse(p, err)
	}
	return g.writer(p, r), create()
}

func (g *Guard) lockFor(made string) (unlock func()) {
	if otherMarker(made) != "" {
		g.mu.Lock()
		return g.mu.Unlock
	}
	g.mu.RLock()
	return g.mu.RUnlock
}

// Access is what a guest means to do to a file that exists.
type Access int

// The kinds of access.
const (
	// Write opens it for writing.
	Write Access = iota
	// Empty cuts it to nothing, and may open it for writing.
	Empty
	// Resize gives it any other size.
	Resize
	// Resume opens for writing, after a wake, what the guest had open.
	Resume
	// Chmod changes its mode.
	Chmod
)

// Change calls change if the regular file at p allows the access. If it returns a
// Writer, all writing to what change opened must go through that.
func (g *Guard) Change(p string, access Access, change func() error) (*Writer, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	r := view{Guard: g}.ruleAt(p)
	why := r.sealed
	switch {
	case r.check == nil || access == Chmod || access == Resume:
	case access == Empty && !r.settings:
		g.emptied.Add(1)
	case strings.HasSuffix(fold(p), ".lock"):
		why = errors.New("another git may be writing it")
	case access == Resize || access == Empty && g.stampOf(p).size > 0:
		why = errRewritten
	}
	if why != nil {
		return nil, g.refuse(p, why)
	}
	return g.writer(p, r), change()
}

// Link calls link if the file at from may also have the name to.
func (g *Guard) Link(from, to string, link func() error) error {
	defer g.lockFor(to)()
	v, err := g.prepareFolder(to)
	if err != nil {
		return g.refuse(to, err)
	}
	fileType, linkTarget := g.describe(from)
	for _, p := range []string{from, to} {
		r, err := v.admit(p, fileType, linkTarget)
		if err == nil && r.check != nil {
			err = errors.New("a second name would let it change unchecked")
		}
		if err != nil {
			return g.refuse(p, err)
		}
	}
	return link()
}

// Rename calls rename if what is at from may move to to, and for an exchange the
// other way too.
func (g *Guard) Rename(from, to string, exchange bool, rename func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.prepareMove(from, to)
	if err == nil && exchange {
		err = g.prepareMove(to, from)
	}
	if err != nil {
		return g.refuse(to, err)
	}
	return rename()
}
