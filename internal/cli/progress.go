package cli

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"lull/api"
	"lull/client"
)

// quietFor is how long work may take before a terminal shows progress.
const quietFor = 300 * time.Millisecond

// watch runs work, showing on standard error what the host does for the sandbox
// name meanwhile: every event with -v, and one changing line on a terminal.
func watch[T any](ctx context.Context, a *app, name, doing string, work func() (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if a.verbose {
		defer narrate(ctx, a.host(), name)()
	} else if !a.json && isTerminal(os.Stderr) {
		c, shown := a.connect(a.launcher.Existing), make(chan struct{})
		go func() {
			defer close(shown)
			select {
			case <-time.After(quietFor):
				spin(ctx, doing, name, follow(ctx, c))
			case <-ctx.Done():
			}
		}()
		defer func() {
			cancel()
			<-shown
		}()
	}
	return work()
}

// narrate prints the events about name. They travel apart from answers and may be behind
// them, so finish waits for all that have happened by then.
func narrate(ctx context.Context, c *client.Client, name string) (finish func()) {
	events, last, done := follow(ctx, c), make(chan api.HostStatus, 1), make(chan struct{})
	before, _ := c.Status(ctx)
	go func() {
		defer close(done)
		for seen, until := uint64(0), uint64(math.MaxUint64); seen < until; {
			select {
			case now := <-last:
				if until = now.LastEvent; now.PID != before.PID || now.LastEvent == before.LastEvent {
					return
				}
			case event, open := <-events:
				if !open {
					return
				} else if seen = event.Serial; concerns(event, name) {
					note("%s", describeEvent(event))
				}
			}
		}
	}()
	return func() {
		now, _ := c.Status(ctx)
		last <- now
		<-done
	}
}

// concerns reports whether an event is about name. Every event is about the empty name.
func concerns(event api.Event, name string) bool {
	return name == "" || event.Type == api.EventProgress && event.Image != "" || event.Name == name || event.ID == name
}

// follow delivers events until ctx ends. Progress is a courtesy, so a failure only closes the channel.
func follow(ctx context.Context, c *client.Client) <-chan api.Event {
	out := make(chan api.Event, 64)
	events, err := c.Events(ctx, "")
	go func() {
		defer close(out)
		for err == nil {
			var event api.Event
			if event, err = events.Next(); err != nil {
				_ = events.Close()
			} else {
				select {
				case out <- event:
				case <-ctx.Done():
				}
			}
		}
	}()
	return out
}

// spin keeps one line up to date until ctx ends, and then clears it.
func spin(ctx context.Context, doing, name string, events <-chan api.Event) {
	const clearLine = "\r\x1b[K"
	began, frames := time.Now().Add(-quietFor), []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	defer fmt.Fprint(os.Stderr, clearLine)
	for frame := 0; ; {
		line := []rune(fmt.Sprintf("%c %s (%.0f s)", frames[frame%len(frames)], plain(doing), time.Since(began).Seconds()))
		if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 && len(line) >= width {
			line = line[:width-1]
		}
		fmt.Fprint(os.Stderr, clearLine, string(line))
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			frame++
		case event, ok := <-events:
			if !ok {
				events = nil
			} else if event.Type == api.EventProgress && event.Image != "" {
				doing = fmt.Sprintf("preparing the %s image, once: %s", event.Image, event.Message)
			} else if event.Type == api.EventProgress && concerns(event, name) {
				doing = fmt.Sprintf("preparing the engine of %s, once: %s", event.Name, event.Message)
			} else if event.Type == api.EventTransition && concerns(event, name) {
				doing = event.Name + " is " + strings.ReplaceAll(string(event.To), "_", " ")
			}
		}
	}
}

func describeEvent(e api.Event) string {
	at := e.Time.Local().Format("15:04:05.000")
	switch {
	case e.Type == api.EventProgress && e.Image == "":
		return fmt.Sprintf("%s  %s: %s", at, e.Name, e.Message)
	case e.Type == api.EventProgress:
		return fmt.Sprintf("%s  image %s: %s", at, e.Image, e.Message)
	case e.Type == api.EventLinkOpened:
		return fmt.Sprintf("%s  %s: opened %s", at, e.Name, e.Message)
	case e.Type == api.EventCopied:
		return fmt.Sprintf("%s  %s: copied %s to the clipboard", at, e.Name, e.Message)
	case e.Type == api.EventActivity:
		return strings.TrimSuffix(fmt.Sprintf("%s  %s: %s: %s", at, e.Name, e.Activity, e.Message), ": ")
	case e.Type == api.EventHealth:
		return fmt.Sprintf("%s  %s: health %s", at, e.Name, e.Health)
	case e.Type == api.EventMessage:
		return fmt.Sprintf("%s  %s: message %s", at, e.Name, e.Message)
	case e.From == "":
		return fmt.Sprintf("%s  %s: %s (%s by %s)", at, e.Name, e.To, e.Reason, e.Actor)
	}
	return fmt.Sprintf("%s  %s: %s -> %s (%s by %s)", at, e.Name, e.From, e.To, e.Reason, e.Actor)
}
