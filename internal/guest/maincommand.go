package guest

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// mainCommand is the command whose exit ends a run. Its exit is kept, so that a
// host that was away can still learn it.
type mainCommand struct {
	ended chan struct{}
	exit  *link.Exit // set before ended is closed
}

// startMain is called with g.mu held.
func (g *guest) startMain(argv []string) *mainCommand {
	m := &mainCommand{ended: make(chan struct{})}
	c, err := func() (*child, error) {
		resolved, err := newLaunch(&link.Command{Argv: argv}, g.env)
		if err != nil {
			return nil, err
		}
		null, err := openNull()
		if err != nil {
			return nil, err
		}
		defer closeFDs(null)
		return resolved.start(g.children, g.tasks, [3]int{null, consoleFD, consoleFD}, false)
	}()
	go func() {
		defer close(m.ended)
		if err != nil {
			failure := asStartError(argv[0], err)
			m.exit = failure.exit()
			_, _ = os.Stderr.Write(failure.message())
			return
		}
		<-c.exited
		m.exit = exitOf(c.status)
	}()
	return m
}

func (g *guest) waitMain(st *link.Stream) (*link.Exit, error) {
	g.mu.Lock()
	m := g.main
	g.mu.Unlock()
	if m == nil {
		return nil, errors.New("this boot has no main command")
	}
	select {
	case <-m.ended:
		return m.exit, nil
	case <-st.Done():
		return nil, errors.New("nobody is waiting")
	}
}

func openNull() (int, error) { return unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0) }
