package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"lull/api"
	"lull/internal/screen"
	"lull/internal/settings"
	"lull/internal/units"
)

// The two ways in which a guest reaches the user's desktop: links and the clipboard.

// bridges paces one sandbox's use of them.
type bridges struct {
	links, copies *rate.Limiter
	// present counts those who have the output of one of its programs before them.
	present atomic.Int32
}

// attend counts one more as present, until leave is first called.
func (b *bridges) attend() (leave func()) {
	b.present.Add(1)
	return sync.OnceFunc(func() { b.present.Add(-1) })
}

func newBridges() *bridges {
	return &bridges{links: rate.NewLimiter(rate.Every(5*time.Second), 5), copies: rate.NewLimiter(5, 20)}
}

const maxLinkBytes = 8 << 10

// cleanLink returns a web address in a form that is one plain argument, and that a
// person reads as a browser would.
func cleanLink(text string) (string, error) {
	u, err := url.Parse(text)
	switch {
	case len(text) > maxLinkBytes:
		return "", errors.New("the link is over 8 KiB")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return "", errors.New("only http and https links are opened")
	case u.User != nil:
		return "", errors.New("a link with a user name is not opened")
	}
	var clean strings.Builder
	for _, b := range []byte(u.String()) {
		if b <= ' ' || b >= 0x7f || strings.IndexByte("\"'<>\\^`{|}", b) >= 0 {
			fmt.Fprintf(&clean, "%%%02X", b)
		} else {
			clean.WriteByte(b)
		}
	}
	return clean.String(), nil
}

func (m *Manager) openLink(s *sandbox, text string) error {
	link, err := cleanLink(text)
	switch {
	case !m.Settings.Bool(settings.OpenLinks):
		return fmt.Errorf("the setting %s is off", settings.OpenLinks)
	case err != nil:
		return err
	case s.bridges.present.Load() == 0:
		// A link can carry data out, so none is opened behind the user's back.
		return errors.New("nobody is attached to the sandbox")
	case !s.bridges.links.Allow():
		return errors.New("too many links have been opened; wait 5 seconds")
	}
	// $BROWSER is a list of commands, in which %s stands for the link.
	first, _, _ := strings.Cut(os.Getenv("BROWSER"), ":")
	argv := strings.Fields(cmp.Or(strings.TrimSpace(strings.ReplaceAll(first, "%s", "")), "xdg-open"))
	browser := exec.Command(argv[0], append(argv[1:], link)...)
	browser.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := browser.Start(); err != nil {
		slog.Warn("open a link", "error", err)
		return errors.New("the host has no browser: install xdg-utils there, or set $BROWSER")
	}
	go func() { _ = browser.Wait() }()
	m.announceBridge(s, api.EventLinkOpened, link)
	return nil
}

func (m *Manager) announceBridge(s *sandbox, kind api.EventType, message string) {
	r := m.recordOf(s)
	// A query often holds a secret.
	logged, _, _ := strings.Cut(message, "?")
	slog.Info(string(kind), "sandbox", r.Name, "what", fmt.Sprintf("%.200s", logged))
	m.events.publish(api.Event{Type: kind, Time: time.Now().UTC(), ID: r.ID, Name: r.Name, Message: message})
}

// bridge guards the outputs that go to a terminal, and tells out of copies and links
// until the returned function has returned.
func (st *Stream) bridge(ctx context.Context, out *Output) (stop func()) {
	m := st.manager
	copied := func(text []byte) {
		if len(text) > 0 && (!st.noInput || st.Session == "") && m.Settings.Bool(settings.Clipboard) && st.sandbox.bridges.copies.Allow() {
			m.announceBridge(st.sandbox, api.EventCopied, units.FormatBytes(int64(len(text))))
			out.Tell(api.StreamControl{Clipboard: text})
		}
	}
	if st.guardStdout {
		out.Stdout = (&screen.Guard{Copy: copied}).Writer(out.Stdout)
	}
	if st.guardStderr {
		out.Stderr = (&screen.Guard{Copy: copied}).Writer(out.Stderr)
	}
	ctx, cancel := context.WithCancel(ctx)
	events, told := m.events.subscribe(ctx, st.sandbox.id), make(chan struct{})
	go func() {
		defer close(told)
		for event := range events {
			if event.Type == api.EventLinkOpened {
				out.Tell(api.StreamControl{OpenedLink: event.Message})
			}
		}
	}()
	return func() {
		cancel()
		<-told
	}
}
