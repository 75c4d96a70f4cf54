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
	. "lull/internal/testkit"
)

// terminal is the lull command on a real pseudo-terminal.
type terminal struct {
	*world
	cmd    *exec.Cmd
	master *os.File

	mu     sync.Mutex
	unread string
}

func (w *world) onTerminal(args ...string) *terminal {
	term := &terminal{world: w, cmd: w.command(args...)}
	term.master = Must(pty.StartWithSize(term.cmd, &pty.Winsize{Rows: 31, Cols: 101}))
	w.Cleanup(func() { _ = term.master.Close() })
	go func() {
		buf := make([]byte, 4096)
		for n, err := 0, error(nil); err == nil; {
			n, err = term.master.Read(buf)
			term.mu.Lock()
			term.unread += string(buf[:n])
			term.mu.Unlock()
		}
	}()
	return term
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
	return term.cmd.ProcessState.ExitCode()
}

func TestNewOpensAShellThatRidesThroughAHibernate(t *testing.T) {
	w := newWorld(t)
	term := w.onTerminal("new")
	term.expect("root@lab-sandbox:/workspace#")
	term.press("kept=$((6*7)); stty size\r")
	term.expect("31 101")

	w.lull("hibernate", "lab-sandbox")
	term.press("echo value $kept\r")
	term.expect("value 42")
	w.is("lab-sandbox", api.Running, "user_input")

	term.press("trap 'stty size' WINCH; echo $((1+1))sleeping; sleep 600\r")
	term.expect("2sleeping")
	w.sh("lab-sandbox", "until pgrep sleep; do :; done")
	OK(t, pty.Setsize(term.master, &pty.Winsize{Rows: 40, Cols: 120}))
	w.sh("lab-sandbox", `until [ "$(stty size </dev/pts/0)" = "40 120" ]; do :; done`)
	term.press("\x03")
	term.press("echo status $?; exit\r")
	term.expect("status 130")
	term.expect("To get in:")
	Equal(t, term.exitCode(), 0)
	if Must(unix.IoctlGetTermios(int(term.master.Fd()), unix.TCGETS)).Lflag&unix.ICANON == 0 {
		t.Fatal("the terminal was left raw")
	}

	// An interactive shell ignores SIGTERM, and must not hold up a stop.
	shell := w.onTerminal("exec", "-it", "lab-sandbox", "bash")
	shell.expect("/workspace#")
	w.lull("stop", "lab-sandbox")
	Equal(t, shell.exitCode(), 129)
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
