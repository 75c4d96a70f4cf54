package guest

import (
	"testing"
	"testing/synctest"
	"time"

	"lull/internal/link"
	"lull/internal/screen"
	. "lull/internal/testkit"
)

func TestOnlyACallForAttentionMeansWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &guest{processes: newProcessTable()}
		start := func(id string) *session {
			p := newProcess(g, &link.Spawn{Process: link.Process{ID: id, Command: link.Command{Terminal: &link.Size{Cols: 80, Rows: 24}}}})
			g.processes.byID[id] = p
			p.session.beginTalk()
			return p.session
		}
		shell := start("shell")
		after := func(d time.Duration, output string, want link.Presence) {
			t.Helper()
			time.Sleep(d)
			shell.feed([]byte(output))
			Equal(t, g.processes.presence(), want)
		}
		rang, built := link.Presence{Activity: "waiting", Needs: "it rang the bell"}, link.Presence{Activity: "waiting", Needs: "built"}
		after(time.Minute, "\x1b]0;title\a\x1b]9;4;1;50\a", link.Presence{})
		shell.heedKey()
		after(time.Millisecond, "\a", link.Presence{})
		after(time.Minute, "\a", rang)
		after(time.Millisecond, "$ ", rang)
		shell.heedKey()
		after(0, "x", link.Presence{})
		after(0, "\x1b]9;built\a", built)
		after(time.Minute, "it goes on", link.Presence{})

		start("agent").talk.status = screen.Signal{State: screen.Working, App: "pi"}
		after(0, "\x1b]9;built\a", link.Presence{Activity: "working", App: "pi"})
	})
}
