package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

var timedCommands atomic.Uint64

// exec runs cmd with its input and output on st, and returns once it has exited
// and all that it wrote is sent.
func (g *guest) exec(st *link.Stream, cmd *link.Command) (*link.Exit, error) {
	g.mu.Lock()
	env, group := g.env, g.tasks
	g.mu.Unlock()
	if group == nil {
		return nil, errors.New("the sandbox has not been set up")
	}
	l, err := newLaunch(cmd, env)
	if err != nil {
		return nil, err
	}
	if cmd.Timeout > 0 {
		if group, err = makeTaskGroup(group.path + "/timed-" + strconv.FormatUint(timedCommands.Add(1), 10)); err != nil {
			return nil, err
		}
		defer group.release()
	}
	io, err := newStdio(cmd, int(l.account.credential.Uid))
	if err != nil {
		return nil, fmt.Errorf("connect the command's input and output: %w", err)
	}
	c, err := l.start(g.children, group, io.child, cmd.Terminal != nil)
	io.closeChildEnds()
	if err != nil {
		io.close()
		if errors.Is(err, errEnding) {
			return nil, err
		}
		exit, message := l.notStarted(err)
		return exit, st.Send(link.KindStderr, []byte(message))
	}

	var sent sync.WaitGroup
	for _, out := range io.outputs {
		sent.Add(1)
		go out.pump(st, sent.Done)
	}
	if cmd.Stdin {
		go io.feed(st)
	}
	timedOut := g.supervise(st, c, io, group, cmd.Timeout)
	io.finish()
	sent.Wait()
	if timedOut {
		return &link.Exit{Code: link.ExitTimedOut, TimedOut: true}, nil
	}
	return exitOf(c.status), nil
}

// supervise passes signals and sizes on to c until it exits.
func (g *guest) supervise(st *link.Stream, c *child, io *stdio, group *taskGroup, timeout time.Duration) (timedOut bool) {
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	for closed := st.Done(); ; {
		select {
		case <-c.exited:
			return timedOut
		case <-expired:
			timedOut = true
			_ = group.kill()
			g.children.signal(c, unix.SIGKILL)
		case <-closed:
			// A caller that leaves hangs up. A host that is lost does not: the
			// command runs on, unheard.
			if closed = nil; st.Abandoned() {
				g.children.signal(c, unix.SIGHUP)
			}
		case m := <-st.Notices():
			var size link.Size
			if m.Kind == link.KindSignal && len(m.Data) == 1 {
				g.children.signal(c, unix.Signal(m.Data[0]))
			} else if m.Kind == link.KindResize && json.Unmarshal(m.Data, &size) == nil {
				io.resize(size)
			}
		}
	}
}
