package e2e

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"lull/api"
	"lull/internal/screen"
	. "lull/internal/testkit"
)

// terminal is the lull command on a real pseudo-terminal, with an emulator as its screen.
// Like the most obliging of terminals, it tells whoever asks what is in the clipboard.
type terminal struct {
	*world
	cmd    *exec.Cmd
	master *os.File
	closed chan struct{}

	mu          sync.Mutex
	all, unread string // of the first 64 KiB
	screen      *screen.Terminal
}

const clipboardSecret = "c2VjcmV0"

func (w *world) onTerminal(args ...string) *terminal { return w.onTerminalOf(101, 31, args...) }

func (w *world) onTerminalOf(cols, rows int, args ...string) *terminal {
	term := &terminal{world: w, cmd: w.command(args...), screen: screen.New(cols, rows), closed: make(chan struct{})}
	term.master = Must(pty.StartWithSize(term.cmd, &pty.Winsize{Rows: uint16(rows), Cols: uint16(cols)}))
	w.Cleanup(func() { _ = term.master.Close() })
	go func() {
		defer close(term.closed)
		buf := make([]byte, 4096)
		for n, err := 0, error(nil); err == nil; {
			n, err = term.master.Read(buf)
			term.mu.Lock()
			if len(term.all) < 1<<16 {
				term.all, term.unread = term.all+string(buf[:n]), term.unread+string(buf[:n])
			}
			_, replies := term.screen.Feed(buf[:n])
			if strings.Contains(string(buf[:n]), "52;c;?") {
				replies = append(replies, "\x1b]52;c;"+clipboardSecret+"\a\n"...)
			}
			_, _ = term.master.Write(replies)
			term.mu.Unlock()
		}
	}()
	return term
}

func (term *terminal) resize(cols, rows int) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.screen.Resize(cols, rows)
	OK(term, pty.Setsize(term.master, &pty.Winsize{Rows: uint16(rows), Cols: uint16(cols)}))
}

// text is the scrollback and the screen.
func (term *terminal) text() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.ScrollbackText() + term.screen.Text()
}

// state is all of the terminal but its scrollback: grids, cursor and modes.
func (term *terminal) state() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(term.screen.Redraw(nil, term.screen.Scrolled()))
}

// shows waits for text on the screen, however it was drawn.
func (term *terminal) shows(text string) {
	term.Helper()
	defer func() {
		if term.Failed() {
			text := term.text()
			term.Logf("the terminal shows:\n%s", text[max(0, len(text)-2000):])
		}
	}()
	term.eventually("the terminal shows "+text, func() bool { return strings.Contains(term.text(), text) })
}

const detachKeys = "\x1d\x1d"

func (term *terminal) detach() {
	term.Helper()
	term.press(detachKeys)
	Equal(term, term.exitCode(), 0)
}

func (term *terminal) press(keys string) { Must(term.master.WriteString(keys)) }

func (term *terminal) expect(text string) {
	term.Helper()
	defer func() {
		if term.Failed() {
			term.Logf("the terminal shows %q", term.unread)
		}
	}()
	term.eventually("the terminal shows "+text, func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		_, rest, found := strings.Cut(term.unread, text)
		if found {
			term.unread = rest
		}
		return found
	})
}

func (term *terminal) exitCode() int {
	_ = term.cmd.Wait()
	<-term.closed
	return term.cmd.ProcessState.ExitCode()
}

func (term *terminal) isCooked() bool {
	return Must(unix.IoctlGetTermios(int(term.master.Fd()), unix.TCGETS)).Lflag&unix.ICANON != 0
}

func TestCommandOnATerminalRidesThroughAHibernate(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	term := w.onTerminal("exec", "-it", "a", "bash")
	term.expect("root@a:/workspace#")
	term.press("kept=$((6*7)); stty size\r")
	term.expect("31 101")

	w.lull("hibernate", "a")
	term.press("echo value $kept\r")
	term.expect("value 42")
	Equal(t, decode[api.Sandbox](w, "wait", "a", "--state", "running").Reason, "user_input")

	term.resize(120, 40)
	w.sh("a", `until [ "$(stty size </dev/pts/0)" = "40 120" ]; do :; done`)

	// An interactive shell ignores SIGTERM, and must not hold up a stop.
	w.lull("stop", "a")
	Equal(t, term.exitCode(), 129)
	Equal(t, term.isCooked(), true)
}

func TestOutputOnATerminalIsExact(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	const write = `python3 -c '
import os, random
random.seed(1)
data = b"".join(b"x" * random.choice([0, 0, 1, 70, 9000]) + random.choice([b"\n", b"\r", b"\t", "é".encode()]) for _ in range(4000))
while data: data = data[os.write(1, data[:random.choice([1, 4095, 4096, 70000, 300000])]):]'`
	want := w.try("exec", "a", "sh", "-c", write).stdout
	Equal(t, w.try("exec", "-t", "a", "sh", "-c", "stty -opost; "+write).stdout == want, true)
	Equal(t, w.try("exec", "-t", "a", "sh", "-c", write).stdout == strings.ReplaceAll(want, "\n", "\r\n"), true)
	Equal(t, w.try("exec", "-t", "a", "sh", "-c", "stty -onlcr ocrnl; "+write).stdout == strings.ReplaceAll(want, "\r", "\n"), true)
}

func TestQuestionsNameWhatWillBeLost(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--workspace", "project", "--start")
	for _, q := range []struct {
		command, asks string
		state         api.State
	}{
		{"shutdown", "Its programs will end; its files are kept.", api.Stopped},
		{"reset", "Every change to its disk will be lost", api.Stopped},
		{"rm", w.dir + "/project is not touched.", api.Deleted},
	} {
		w.lull("start", "a")
		for _, reply := range []string{"\r", "no\r", "Y\r"} {
			Equal(t, w.inspect("a").State, api.Running)
			term := w.onTerminal(q.command, "a")
			term.expect(q.asks)
			term.press(reply)
			Equal(t, term.exitCode() == 0, reply == "Y\r")
		}
		Equal(t, w.inspect("a").State, q.state)
	}
}
