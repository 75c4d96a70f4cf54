package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"lull/api"
	"lull/client"
	"lull/internal/screen"
)

const (
	// noticeFor is how long a notice covers the top row.
	noticeFor = 3 * time.Second
	// maxTold is how many notices are repeated at the end, since a program can draw over them.
	maxTold = 10
)

var errDetached = errors.New("detached")

// visit is the user's stay in a session.
type visit struct {
	display
	*keyboard
	host    *client.Client
	sandbox string
	req     api.AttachRequest
	stream  atomic.Pointer[client.Stream]
	leave   context.CancelCauseFunc
	told    []string
}

// attach joins a session with this terminal until it ends, which gives its exit code, or
// the user detaches.
func (a *app) attach(ctx context.Context, name string, req api.AttachRequest) error {
	req.Terminal = terminalSize()
	v := &visit{host: a.host(), sandbox: name, req: req, keyboard: newKeyboard()}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGWINCH)
	stream, err := watch(ctx, a, name, "waking "+name, func() (*client.Stream, error) { return v.host.Attach(ctx, name, req) })
	if err != nil {
		return err
	}
	v.req = api.AttachRequest{Session: stream.Session, ReadOnly: req.ReadOnly, NoScrollback: true}
	v.stream.Store(stream)
	ctx, v.leave = context.WithCancelCause(ctx)
	defer v.leave(nil)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	go v.obey(signals)
	if isTerminal(os.Stdin) {
		v.takeKeyboard()
		// What was typed before a detach should arrive, if it can.
		go v.read(req.ReadOnly, func() { time.AfterFunc(holdFor, func() { v.leave(errDetached) }) })
	}
	// The title is saved, and what is on the screen scrolls out of the session's way.
	v.print("\x1b[22;0t" + strings.Repeat("\n", int(max(req.Terminal.Rows, 1))-1))
	exit, err := v.stay(ctx, func() bool { return a.runsOnUnderNewHost(ctx, name) })
	v.undoModes()
	if v.cooked != nil && isTerminal(os.Stdout) {
		v.settle(v.print)
	}
	v.restore()
	v.print("\x1b[23;0t\r\n\x1b[J")
	for _, notice := range v.told {
		note("%s", notice)
	}
	if errors.Is(err, errDetached) {
		// It is named as the user ran it, since it may not be on their PATH.
		note("Detached; it runs on. To go back: %s attach %s %s", os.Args[0], name, stream.Session)
		return nil
	} else if err != nil {
		return err
	}
	note("The session %s ended with exit code %d.", stream.Session, exit.ExitCode)
	return exitCode(exit.ExitCode)
}

// stay outlasts the host, too. Unless that was replaced, the next key starts another.
func (v *visit) stay(ctx context.Context, replaced func() bool) (api.Exit, error) {
	var key []byte
	for {
		exit, err := v.relay(ctx, v.stream.Load(), key)
		if ctx.Err() != nil {
			return exit, context.Cause(ctx)
		} else if !api.IsCode(err, api.CodeHostGone) {
			return exit, err
		}
		needsKey := !replaced()
		if needsKey && v.cooked == nil {
			return exit, err
		} else if needsKey {
			v.cover("lull: the host has stopped. Press a key to carry on, or Ctrl-] twice to leave.")
		}
		for key = nil; needsKey && screen.Incidental(key); {
			select {
			case key = <-v.keys:
				if key == nil {
					return exit, errDetached
				}
			case <-ctx.Done():
				return exit, context.Cause(ctx)
			}
		}
		v.req.Terminal = terminalSize()
		stream, err := v.host.Attach(ctx, v.sandbox, v.req)
		if err != nil {
			return exit, cmp.Or(context.Cause(ctx), err)
		}
		v.stream.Store(stream)
	}
}

// relay carries one connection, starting with the input first.
func (v *visit) relay(ctx context.Context, stream *client.Stream, first []byte) (api.Exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for key := first; ; {
			_, _ = stream.Write(key)
			select {
			case key = <-v.keys:
				if key == nil {
					stream.Flush(ctx)
					v.leave(errDetached)
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	uncover := time.AfterFunc(time.Hour, func() { _ = stream.Redraw() })
	uncover.Stop()
	defer uncover.Stop()
	stream.Bridge = func(control api.StreamControl) {
		notice := v.cross(control)
		v.told = append(v.told[max(0, len(v.told)-maxTold+1):], notice)
		v.cover(notice)
		uncover.Reset(noticeFor)
	}
	out := v.writer(os.Stdout)
	return stream.Wait(ctx, out, out)
}

// cover shows a notice on the top row, and leaves the cursor where it was.
func (v *visit) cover(notice string) {
	v.print(fmt.Sprintf("\x1b7\x1b[?6l\x1b(B\x1b[H\x1b[0;7m %.*s \x1b8", max(20, int(terminalSize().Cols))-2, notice))
}

func (v *visit) obey(signals <-chan os.Signal) {
	for sig := range signals {
		if sig != syscall.SIGWINCH {
			v.leave(errDetached)
			return
		}
		go func() { _ = v.stream.Load().Resize(terminalSize()) }()
	}
}
