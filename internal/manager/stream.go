package manager

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"lull/api"
	"lull/internal/link"
	"lull/internal/screen"
)

// Stream is a caller's hold on a command or a session. It outlasts pauses and hibernations.
type Stream struct {
	// Session is the name of the session that it is attached to, if any.
	Session string

	manager                  *Manager
	sandbox                  *sandbox
	actor                    string
	terminal, noInput        bool
	inputWakes               bool // even with no terminal
	guardStdout, guardStderr bool
	timeout                  time.Duration
	stream                   *link.Stream
	leave                    []func()
}

// Output is where a Stream's output goes.
type Output struct {
	Stdout, Stderr io.Writer
	// Tell gets what a guarded stream's bridges do. It is called from any goroutine.
	Tell func(api.StreamControl)
}

// Write sends input, and waits while the program is behind. A key typed at a terminal
// wakes a sandbox that dozes.
func (st *Stream) Write(p []byte) (int, error) {
	if st.noInput {
		return len(p), nil
	}
	incidental := st.terminal && screen.Incidental(p)
	if (st.terminal || st.inputWakes) && st.manager.dozing(st.sandbox) {
		if incidental {
			return len(p), nil
		}
		st.manager.wakeForKey(st.sandbox, st.actor)
	}
	if !incidental {
		st.sandbox.work.Touch("typing")
	}
	return st.stream.Writer(link.KindStdin).Write(p)
}

// CloseInput ends a command's input.
func (st *Stream) CloseInput() {
	if st.Session == "" {
		st.sandbox.work.Touch("")
		_ = st.stream.Send(link.KindStdinEnd, nil)
	}
}

// CloseOutput makes a command's writes to its standard output fail, unless that is a terminal.
func (st *Stream) CloseOutput() { st.stream.Notify(link.KindUnread, nil) }

// Signal signals a command's process group.
func (st *Stream) Signal(signal int) {
	if signal > 0 && signal <= 64 && st.Session == "" {
		st.sandbox.work.Touch("")
		st.stream.Notify(link.KindSignal, []byte{byte(signal)})
	}
}

// Resize says that the caller's terminal has a new size.
func (st *Stream) Resize(size api.TerminalSize) {
	size = usualSize(size)
	if st.Session == "" {
		st.stream.NotifyValue(link.KindResize, link.Size(size))
	} else if data, err := json.Marshal(link.Size(size)); err == nil {
		// Notices are few, and a window that is dragged while the sandbox dozes sends many.
		_ = st.stream.Send(link.KindResize, data)
	}
}

// Redraw asks a session for its whole screen again.
func (st *Stream) Redraw() {
	if st.Session != "" {
		_ = st.stream.Send(link.KindRedraw, nil)
	}
}

// Close lets go. A command that is still running gets SIGHUP; a session runs on.
func (st *Stream) Close() {
	st.stream.Close()
	for _, leave := range st.leave {
		leave()
	}
}

var errTimedOutDozing = errors.New("timed out while dozing")

// Wait copies the output until the command or the session ends.
func (st *Stream) Wait(ctx context.Context, out Output) (api.Exit, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(ctx, st.Close)()
	if st.timeout > 0 {
		// The guest keeps the time, and will kill the command as it wakes.
		defer time.AfterFunc(st.timeout, func() {
			dozing := []api.State{api.Paused, api.Asleep, api.Hibernated}
			if _, err := st.manager.Wait(ctx, st.sandbox.id, dozing); err == nil {
				cancel(errTimedOutDozing)
			}
		}).Stop()
	}
	if st.guardStdout || st.guardStderr {
		defer st.bridge(ctx, &out)()
	}
	for {
		m, err := st.stream.Recv()
		switch {
		case err != nil && errors.Is(context.Cause(ctx), errTimedOutDozing):
			return api.Exit{ExitCode: link.ExitTimedOut, TimedOut: true}, nil
		case err != nil:
		case m.Kind == link.KindStdout:
			_, err = out.Stdout.Write(m.Data)
		case m.Kind == link.KindStderr:
			_, err = out.Stderr.Write(m.Data)
		default:
			return st.exit(m)
		}
		if err != nil {
			return api.Exit{}, err
		}
	}
}

func (st *Stream) exit(m link.Message) (api.Exit, error) {
	reply, err := link.ParseReply(m)
	refusal, refused := errors.AsType[link.RefusedError](err)
	switch {
	case refused && st.Session != "":
		return api.Exit{}, api.Errorf(api.CodeRefused, "cannot attach to %s: %s", st.Session, refusal).WithHint("lull sessions %s", st.manager.recordOf(st.sandbox).Name)
	case refused:
		return api.Exit{}, invalid("cannot run the command: %s", refusal).WithHint("lull exec --help")
	case err != nil:
		return api.Exit{}, err
	case reply.Exit == nil:
		return api.Exit{}, errors.New("the guest gave no exit code")
	}
	return api.Exit{ExitCode: reply.Exit.Code, Signal: reply.Exit.Signal, TimedOut: reply.Exit.TimedOut}, nil
}
