package enginetest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"lull/internal/testkit"
)

// watcher defines watch(PATH...), and until(NAME), which returns the events that came
// before one for that name. Each reads WATCHED/NAME:KIND, a rename's second half as
// TO=FROM if the cookies match. It waits at most patience seconds for an event.
const watcher = `
import ctypes, select, struct
libc = ctypes.CDLL(None, use_errno=True)
inotify, paths, cookies, queue = libc.inotify_init(), {-1: ""}, {}, []
KINDS = {2: "MODIFY", 4: "ATTRIB", 8: "CLOSE", 0x40: "FROM", 0x80: "TO", 0x100: "CREATE", 0x200: "DELETE", 0x400: "DELETE_SELF",
         0x800: "MOVE_SELF", 0x4000: "OVERFLOW", 0x8000: "IGNORED", 1 << 30: "DIR"}
def watch(*names, mask=0xfce):
    for name in names:
        wd = libc.inotify_add_watch(inotify, name.encode(), mask)
        if wd < 0: raise OSError(ctypes.get_errno(), name)
        paths[wd] = name
def receive():
    data = os.read(inotify, 1 << 16)
    while data:
        wd, mask, cookie, size = struct.unpack("iIII", data[:16])
        name, data = data[16:16 + size].rstrip(b"\0").decode(), data[16 + size:]
        kind = "+".join(k for bit, k in KINDS.items() if mask & bit)
        if mask & 0x40: cookies[cookie] = name
        if mask & 0x80: kind += "=" + cookies.get(cookie, "")
        queue.append((name, f"{paths[wd]}/{name}:{kind}"))
def until(last, patience=1):
    events = []
    while True:
        if not queue:
            if not select.select([inotify], [], [], patience)[0]: return "silence after " + " ".join(events)
            receive()
        name, event = queue.pop(0)
        if name == last: return " ".join(events)
        events.append(event)
`

// watching is a program in the guest that watches the shared folder's top, and more.
type watching struct {
	*command
	marks int
}

func (s *Sandbox) watch(paths ...string) *watching {
	s.Helper()
	return &watching{command: s.python(fmt.Sprintf("exec(%q)", watcher), "watch('.', *'"+strings.Join(paths, " ")+"'.split())")}
}

// heard returns the events since the last call. It marks their end with an edit on
// the host, which must arrive within a second.
func (w *watching) heard() string {
	w.Helper()
	w.marks++
	// Until the guest has caught up, the mark could be told along with older edits.
	w.expect("watch('.')", "None")
	w.onHost(fmt.Sprint("mkdir mark", w.marks))
	return strings.Trim(w.ask(fmt.Sprintf("until('mark%d')", w.marks)), "'")
}

func sorted(events string) string {
	return strings.Join(slices.Compact(slices.Sorted(strings.FieldsSeq(events))), " ")
}

// edits are made in turn, with d, d/sub and f watched. A wake may tell them in another order.
var edits = []struct{ script, events string }{
	{"echo a > d/new", "d/new:CREATE d/new:MODIFY d/new:CLOSE"},
	{"echo b >> d/new", "d/new:MODIFY d/new:CLOSE"},
	{"chmod 600 d/new", "d/new:ATTRIB"},
	{"mv d/new d/sub/moved", "d/new:FROM d/sub/moved:TO=new"},
	{"mv d/sub d/other", "d/sub:FROM+DIR d/other:TO+DIR=sub d/sub/:MOVE_SELF"},
	{"rm d/other/moved", "d/sub/moved:DELETE"},
	{"mkdir d/made; ln -s f d/link", "d/made:CREATE+DIR d/link:CREATE"},
	{"rmdir d/other", "d/sub/:DELETE_SELF d/sub/:IGNORED d/other:DELETE+DIR"},
	{"echo c >> f", "./f:MODIFY f/:MODIFY ./f:CLOSE f/:CLOSE"},
	{"chmod 600 f", "./f:ATTRIB f/:ATTRIB"},
	{"rm f", "f/:ATTRIB f/:DELETE_SELF f/:IGNORED ./f:DELETE"},
}

// ways are those of making an edit that a watcher must hear of.
var ways = map[string]func(s *Sandbox, script string){
	"by the host":  func(s *Sandbox, script string) { s.onHost(script) },
	"by the guest": func(s *Sandbox, script string) { s.Sh(script) },
	"while paused": func(s *Sandbox, script string) {
		s.ok(s.Machine.Freeze(s.ctx))
		s.onHost(script)
		s.ok(s.Machine.Thaw(s.ctx))
	},
	"while asleep": func(s *Sandbox, script string) {
		s.save()
		s.onHost(script)
		s.ok(s.Machine.Thaw(s.ctx))
	},
	"after a wake": func(s *Sandbox, script string) {
		s.Hibernate()
		s.Wake()
		// A new watch waits for the old ones to be taken up.
		s.watch()
		s.onHost(script)
	},
	"while paused, before a save": func(s *Sandbox, script string) {
		s.ok(s.Machine.Freeze(s.ctx))
		s.onHost(script)
		s.Hibernate()
		s.Wake()
	},
	"while hibernated": func(s *Sandbox, script string) {
		s.Hibernate()
		s.onHost(script)
		s.Wake()
	},
}

var watchCases = map[string]func(*Sandbox){
	"a watcher hears of each edit": func(s *Sandbox) {
		for way, edit := range ways {
			s.Run(way, func(t *testing.T) {
				s := New(t, s.open)
				s.share()
				s.onHost("mkdir -p d/sub; touch f")
				s.Boot()
				w := s.watch("d", "d/sub", "f")
				for _, e := range edits {
					edit(s, e.script)
					if got := w.heard(); way == "while hibernated" {
						testkit.Equal(t, sorted(got), sorted(e.events))
					} else {
						testkit.Equal(t, got, e.events)
					}
				}
			})
		}
	},
	"a watcher hears of more edits than a paused queue holds": func(s *Sandbox) {
		s.share()
		s.onHost("mkdir d; touch d/old")
		s.Boot()
		w := s.watch("d")
		s.ok(s.Machine.Freeze(s.ctx))
		s.onHost(`yes 'd/a d/b' | head -n $(cat /proc/sys/fs/inotify/max_queued_events) | xargs touch; rm d/old; mkdir d/last`)
		s.ok(s.Machine.Thaw(s.ctx))
		w.expect("{'d/old:DELETE', '/:OVERFLOW'} & set(until('last', 9).split())", "{'d/old:DELETE'}")
	},
	"a watcher is told when a wake cannot say what changed": func(s *Sandbox) {
		s.share()
		s.onHost("mkdir -p unwatched/d")
		s.Boot()
		w := s.watch("unwatched/d")
		s.onHost("mv unwatched/d unwatched/away")
		s.Hibernate()
		s.onHost("mv unwatched/away unwatched/d")
		s.Wake()
		// Either tells it to look for itself.
		if got := w.heard(); got != "unwatched/d/:MOVE_SELF /:OVERFLOW" {
			testkit.Contains(s, got, "unwatched/d/:MOVE_SELF ", "unwatched/d/:ATTRIB+DIR")
		}
		s.onHost("mkdir unwatched/d/new")
		testkit.Equal(s, w.heard(), "unwatched/d/new:CREATE+DIR")
	},
	"a watcher misses nothing that races a save": func(s *Sandbox) {
		s.share()
		s.onHost("mkdir d")
		s.Boot()
		w := s.watch("d")
		// Another watcher comes and goes all the while.
		w.expect(`import threading; threading.Thread(target=exec, daemon=True, args=("while True: other = libc.inotify_init(); `+
			`[libc.inotify_add_watch(other, p, 0x80000fff) for p in (b'd', b'd/1')]; os.close(other)", globals())).start()`, "None")
		const files = 3000
		done := make(chan error)
		go func() {
			done <- s.hostCommand(fmt.Sprintf("for i in $(seq %d); do /bin/true > d/$i; done", files)).Run()
		}()
		for racing := true; racing; {
			select {
			case err := <-done:
				s.ok(err)
				racing = false
			default:
				s.Hibernate()
				s.Wake()
			}
		}
		testkit.Equal(s, strings.Count(sorted(w.heard()), ":CREATE"), files)
	},
	"a watcher hears nothing of what a local folder hides": func(s *Sandbox) {
		s.share()
		s.Spec.Local = []string{"deps"}
		s.Boot()
		w := s.watch("deps")
		s.onHost("mkdir deps; touch deps/theirs")
		s.Hibernate()
		s.onHost("rm -r deps")
		s.Wake()
		s.Sh("mkdir deps/own")
		testkit.Equal(s, w.heard(), "deps/own:CREATE+DIR")
	},
	"a watcher finds what it is told of, as any user and in any root": func(s *Sandbox) {
		s.share()
		s.onHost("mkdir d; echo old > d/f; ln -s /d link")
		s.Boot()
		w := s.watch()
		w.expect("open('d/f').read(), os.chroot('.'), os.setuid(2000), watch('link')", `('old\n', None, None, None)`)
		s.onHost("echo new > next; mv next d/f")
		w.expect("until('f', 9), open('d/f').read()", `('./next:CREATE ./next:MODIFY ./next:CLOSE ./next:FROM', 'new\n')`)
	},
	"watchers of one file each keep their own mask and end": func(s *Sandbox) {
		s.share()
		s.onHost("mkdir d")
		s.Boot()
		once, always := s.watch(), s.watch("d")
		once.expect("watch('d', mask=0x80000200)", "None")
		once.expect("watch('missing')", "ENOENT")
		s.onHost("mkdir d/a d/b; rmdir d/a d/b; mkdir d/c")
		testkit.Equal(s, once.heard(), "d/a:DELETE+DIR d/:IGNORED")
		always.expect("until('mark1')", "'d/a:CREATE+DIR d/b:CREATE+DIR d/a:DELETE+DIR d/b:DELETE+DIR d/c:CREATE+DIR'")
	},
}
