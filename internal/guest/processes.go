package guest

import (
	"sync"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// processTable holds the named processes, alive and ended. Its one lock guards them,
// their logs and their sessions, and is never held across a wait.
type processTable struct {
	mu       sync.Mutex
	byID     map[string]*process
	follower *follower // nil until a host follows
	post     post
}

func newProcessTable() *processTable { return &processTable{byID: map[string]*process{}} }

func (t *processTable) find(id string) *process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

// news wakes the follower. It is called with t.mu held.
func (t *processTable) news() {
	if t.follower != nil {
		t.follower.wake.raise()
	}
}

// flag wakes one waiter, now or when it next waits.
type flag chan struct{}

func newFlag() flag { return make(flag, 1) }

func (f flag) raise() {
	select {
	case f <- struct{}{}:
	default:
	}
}

func (g *guest) spawn(req *link.Spawn) error {
	t := g.processes
	t.mu.Lock()
	p, known := t.byID[req.ID]
	if !known {
		p = newProcess(g, req)
		t.byID[req.ID] = p
	}
	t.mu.Unlock()
	if known && !req.Again {
		return nil
	}
	err := p.order(order{start: true, persist: known || req.Persist})
	if err != nil && !known {
		t.kill(&link.Kill{ID: req.ID, Forget: true})
	}
	return err
}

func (t *processTable) kill(req *link.Kill) {
	p := t.find(req.ID)
	switch {
	case p == nil:
	case req.Signal != 0:
		p.signal(unix.Signal(req.Signal))
	default:
		_ = p.order(order{end: link.Killed})
	}
	if req.Forget {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.byID, req.ID)
	}
}

// stopAll is called once a shutdown has left no program running. It returns when
// every log is whole, and no process will start again.
func (t *processTable) stopAll() {
	t.mu.Lock()
	var stopped sync.WaitGroup
	for _, p := range t.byID {
		stopped.Go(func() { _ = p.order(order{end: link.Stopped}) })
	}
	t.mu.Unlock()
	stopped.Wait()
}
