package cli

import (
	"context"
	"os"
	"time"

	"lull/api"
	"lull/client"
)

// checklist shows the steps of a sandbox's way back, on a terminal or with -v.
type checklist struct {
	app   *app
	name  string
	shown bool
	since time.Time
}

// step says what is being done, and what stays on the list afterwards, if anything.
type step struct{ doing, done string }

func (a *app) newChecklist(name string) *checklist {
	return &checklist{app: a, name: name, shown: a.verbose || !a.json && isTerminal(os.Stderr), since: time.Now()}
}

// wayBack returns the step that gets the sandbox running.
func (l *checklist) wayBack(ctx context.Context, c *client.Client) step {
	if !l.shown {
		return step{}
	}
	switch s, _ := c.Get(ctx, l.name); s.State {
	case api.Running:
		return step{doing: "reaching " + l.name}
	case api.Pausing, api.Paused, api.GoingToSleep, api.Asleep, api.Hibernating, api.Hibernated, api.Waking:
		return step{"waking " + l.name, l.name + " is awake"}
	}
	return step{"starting " + l.name, l.name + " has started"}
}

func (l *checklist) step(ctx context.Context, s step, work func() error) error {
	_, err := watch(ctx, l.app, l.name, s.doing, func() (struct{}, error) { return struct{}{}, work() })
	if err == nil && s.done != "" {
		l.tick(s.done)
	}
	return err
}

func (l *checklist) tick(done string) {
	if l.shown {
		note("✓ %s (%s)", done, formatElapsed(time.Since(l.since)))
	}
	l.since = time.Now()
}
