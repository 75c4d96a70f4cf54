package guest

import (
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// exec runs cmd with its input and output on st, and returns once it has exited
// and all that it wrote is sent.
func (g *guest) exec(st *link.Stream, cmd *link.Command) (*link.Exit, error) {
	l, group, err := g.prepare(cmd)
	if err != nil {
		return nil, err
	}
	if cmd.Timeout > 0 {
		if group, err = group.subgroup(); err != nil {
			return nil, err
		}
		defer group.release()
	}
	c, io, err := l.run(g.children, group, cmd, false)
	if failure, ok := errors.AsType[*startError](err); ok {
		return failure.exit(), st.Send(link.KindStderr, failure.message())
	} else if err != nil {
		return nil, err
	}
	flight, land := follow(st, l.argv, c, io)
	defer land()
	io.pump(func(kind link.Kind, data []byte) {
		flight.wrote(data)
		_ = st.Send(kind, data)
	}, false)
	if cmd.Stdin {
		go io.feed(st)
	}
	timedOut := g.supervise(st, c, io, group, cmd.Timeout)
	io.finish()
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
			if closed = nil; st.Abandoned() && io.noHangUp {
				io.close()
			} else if st.Abandoned() {
				g.children.signal(c, unix.SIGHUP)
			}
		case m := <-st.Notices():
			var size link.Size
			if m.Kind == link.KindSignal && len(m.Data) == 1 {
				g.children.signal(c, unix.Signal(m.Data[0]))
			} else if m.Kind == link.KindResize && json.Unmarshal(m.Data, &size) == nil {
				io.resize(size)
			} else if m.Kind == link.KindUnread && !io.terminal {
				_ = io.outputs[0].file.Close()
			}
		}
	}
}
