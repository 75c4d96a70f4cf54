package roster

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"lull/api"
	"lull/internal/link"
	"lull/internal/store"
	. "lull/internal/testkit"
)

func newRoster(t *testing.T) (*Roster, string) {
	dir := t.TempDir()
	db := Must(store.Open(dir + "/db"))
	t.Cleanup(func() { _ = db.Close() })
	OK(t, db.Add(store.Sandbox{ID: "id", Name: "name", State: api.Running}, api.Transition{}))
	return New(db, "id", dir+"/processes/id", nil), dir
}

func add(t *testing.T, r *Roster, req api.ProcessRequest) store.Process {
	p, displaced, err := r.Add(req, true)
	OK(t, err)
	for _, old := range displaced {
		OK(t, r.Drop(old))
	}
	return p
}

func TestNamesAndTheLimit(t *testing.T) {
	r, _ := newRoster(t)
	long := strings.Repeat("a", 40)
	add(t, r, api.ProcessRequest{Name: long})
	Equal(t, add(t, r, api.ProcessRequest{Name: long}).Request.Name, long[:36]+"-2")
	_, _, err := r.Add(api.ProcessRequest{Name: long}, false)
	Equal(t, api.IsCode(err, api.CodeExists), true)
	for range api.MaxProcesses - 2 {
		add(t, r, api.ProcessRequest{Name: "lasting", Restart: api.RestartAlways})
	}
	_, _, err = r.Add(api.ProcessRequest{Name: "more"}, false)
	Equal(t, api.IsCode(err, api.CodeRefused), true)
	r.Ended(false)
	add(t, r, api.ProcessRequest{Name: "more"})
	Equal(t, r.All()[0].Request.Name, long[:36]+"-2")
	Equal(t, len(Must(r.store.Processes())["id"]), api.MaxProcesses)
}

func TestAGuestCannotChooseFilesOrSpoilAListing(t *testing.T) {
	r, dir := newRoster(t)
	logged, session := add(t, r, api.ProcessRequest{Name: "logged"}), add(t, r, api.ProcessRequest{Name: "session", Terminal: &api.TerminalSize{}})
	ends := Must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_NONBLOCK, 0))
	hostEnd, guestEnd := Must(link.OverSocket(os.NewFile(uintptr(ends[0]), ""))), Must(link.OverSocket(os.NewFile(uintptr(ends[1]), "")))
	go func() {
		_ = link.Serve(guestEnd, func(st *link.Stream) {
			Must(st.RecvRequest())
			<-st.Notices()
			for _, id := range []string{"../../escape", "", logged.ID, session.ID} {
				_ = st.Send(link.KindLog, link.LogChunk{ID: id, Offset: 1 << 62, Data: []byte("log")}.Append(nil))
				_ = st.SendValue(link.Report{Screen: &link.Screen{ID: id, Text: "screen"}, Statuses: []link.Status{
					{ID: id, Phase: link.Running, Started: 1 << 60}, {ID: id, Phase: "\x1b[2J"}, {ID: id, Phase: link.Exited, Exit: &link.Exit{Code: -1}},
				}})
			}
			_ = st.SendValue(link.Report{Synced: 1 << 60})
		})
	}()
	host := link.New()
	host.Attach(hostEnd)
	defer host.Close(os.ErrClosed)
	r.Follow(host, Hooks{CaptureEvery: func() time.Duration { return 0 }})
	OK(t, r.Sync(t.Context(), true))
	Equal(t, len(Must(os.ReadDir(dir+"/processes"))), 1)
	Equal(t, len(Must(os.ReadDir(r.dir))), 2)
	for _, p := range r.All() {
		Equal(t, fmt.Sprint(p.State, p.ExitCode, p.StartedAt.IsZero()), "running<nil> true")
	}
	// A claim to have synced does not cover orders that are yet to come.
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	Equal(t, r.Sync(ctx, false), context.DeadlineExceeded)
	OK(t, r.Clear())
}

func TestLastLines(t *testing.T) {
	for n, want := range map[int]string{-1: "a\n\nb", 0: "", 1: "b", 2: "\nb", 9: "a\n\nb"} {
		Equal(t, string(LastLines([]byte("a\n\nb"), n)), want)
	}
	Equal(t, string(LastLines([]byte("a\nb\n"), 1)), "b\n")
}
