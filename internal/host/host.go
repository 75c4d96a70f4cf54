// Package host is the one process per store that owns its sandboxes, and the
// short-lived stand-in that answers looks when there is none.
package host

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/home"
	"lull/internal/launch"
	"lull/internal/logfile"
	"lull/internal/server"
	"lull/internal/unixsock"
)

type host struct {
	parts
	home    home.Home
	version api.Version
	started time.Time

	stopOnce sync.Once
	stopping chan struct{} // closed as a stop begins
	stopped  chan struct{} // closed once the socket is gone
	result   api.HostStopped

	// admitted counts the requests that are more than a look.
	admitted sync.WaitGroup
	admitMu  sync.Mutex
	// These are guarded by admitMu, and relieved does not change once stopping is closed.
	working  int  // counts the requests that a handover would cut short
	relieved bool // a newer host is to have the sandboxes as they are
}

// maxLog is the size at which the log is set aside.
const maxLog = 8 << 20

// Serve runs the store's host until it is idle or told to stop. It first waits
// for an earlier host to end, and calls ready once it is listening.
func Serve(h home.Home, ready func()) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	log.SetOutput(logfile.Capped{File: os.Stderr, Path: h.Log(), Limit: maxLog})
	paceCollector()
	if err := lock(h); err != nil {
		return err
	}
	p, err := open(h)
	if err != nil {
		return err
	}
	version := p.build.About().Version
	if err := launch.Announce(h, version); err != nil {
		slog.Warn("note the host's version", "error", err)
	}
	release := p.alive.Hold()
	needed, err := p.manager.Engines.Tidy(context.Background())
	if err == nil {
		err = p.build.RemoveOthers(needed)
	}
	if err != nil {
		slog.Warn("tidy the store", "error", err)
	}
	if err := p.manager.TakeOver(); err != nil {
		return err
	}
	listener, err := unixsock.Listen("unix", h.Socket())
	if err != nil {
		return err
	}
	host := &host{parts: p, home: h, version: version, started: time.Now().UTC(), stopping: make(chan struct{}), stopped: make(chan struct{})}
	stopServing := serveAPI(listener, host.countingWork(server.New(p.manager, host)))
	closeAccounts := p.manager.KeepAccounts()
	slog.Info("started", "pid", os.Getpid(), "build", p.build.ID())
	ready()
	go func() {
		defer release()
		p.manager.Images.Tidy()
	}()

	select {
	case <-p.alive.Idle():
		slog.Info("stopping: idle")
	case sig := <-signals:
		slog.Info("stopping: " + sig.String())
	case <-host.stopping:
		slog.Info("stopping: asked to")
	}
	result := host.Stop()
	if !host.relieved {
		slog.Info("stopped", "hibernated", result.Hibernated, "left running", result.Failed)
	}
	stopServing(&host.admitted)
	closeAccounts(!host.relieved)
	return p.manager.Store.Close()
}

// lock is held until the process ends, so its descriptor is never closed.
func lock(h home.Home) error {
	fd, err := unix.Open(h.HostLock(), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	for err == nil || errors.Is(err, unix.EINTR) {
		if err = unix.Flock(fd, unix.LOCK_EX); err == nil {
			return nil
		}
	}
	return &os.PathError{Op: "lock", Path: h.HostLock(), Err: err}
}

func (h *host) Status() api.HostStatus {
	return api.HostStatus{Running: true, PID: os.Getpid(), Store: string(h.home), Build: h.build.ID(), StartedAt: h.started}
}

func (h *host) Admit() (func(), error) {
	h.admitMu.Lock()
	select {
	case <-h.stopping:
		h.admitMu.Unlock()
		<-h.stopped
		return nil, api.Errorf(api.CodeHostStopping, "the host has stopped").WithHint("run the command again")
	default:
	}
	defer h.admitMu.Unlock()
	h.admitted.Add(1)
	release := h.alive.Hold()
	return func() {
		release()
		h.admitted.Done()
	}, nil
}

func (h *host) Stop() api.HostStopped {
	h.stopOnce.Do(func() {
		h.admitMu.Lock()
		if !h.relieved {
			close(h.stopping)
		}
		h.admitMu.Unlock()
		if h.relieved {
			h.manager.Leave()
		} else {
			h.result = h.manager.Close()
		}
		_ = os.Remove(h.home.Socket())
		close(h.stopped)
	})
	return h.result
}

// lastReplies is how long a stopping host waits for slow clients.
const lastReplies = 2 * time.Second

// serveAPI serves until stop is called. stop ends the streams, and waits for the
// open connections and for others, the requests that have left them.
func serveAPI(listener net.Listener, handler http.Handler) (stop func(others *sync.WaitGroup)) {
	ctx, cancel := context.WithCancelCause(context.Background())
	var conns sync.WaitGroup
	s := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		ConnContext: func(_ context.Context, c net.Conn) context.Context {
			unixsock.Widen(c)
			return server.WithActor(ctx, peerName(c))
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				conns.Add(1)
			case http.StateClosed, http.StateHijacked:
				conns.Done()
			}
		},
	}
	conns.Go(func() { _ = s.Serve(listener) })
	// Server.Shutdown would drop, unanswered, a request that it has just read, and
	// the client could not tell that it is safe to send again.
	return func(others *sync.WaitGroup) {
		_ = listener.Close()
		s.SetKeepAlivesEnabled(false)
		cancel(api.Errorf(api.CodeHostGone, "the host stopped").WithHint("lull host status"))
		done := make(chan struct{})
		go func() {
			conns.Wait()
			others.Wait()
			close(done)
		}()
		select {
		case <-done:
		case <-time.After(lastReplies):
		}
	}
}
