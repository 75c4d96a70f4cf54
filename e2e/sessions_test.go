package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"lull/api"
	. "lull/internal/testkit"
)

const prompt = ":/workspace# "

// editor is a full-screen program that turns on every mode, and shows its input in hex.
const editor = `
import os, tty
tty.setraw(0)
def show(text): os.write(1, text.encode())
show("under it\r\n\x1b[?1049h\x1b[?1002h\x1b[?1006h\x1b[?2004h\x1b[?1004h\x1b[?1h\x1b=\x1b[>15u\x1b[>4;2m\x1b[5 q\x1b[3;20r")
show("\x1b[1;1H\x1b[1;38;2;1;2;3;44m 編集 e\u0301 \x1b[K\x1b[0;4m\x1b[5;9Hready\x1b[?25l")
while (key := os.read(0, 99)) != b"q": show("\x1b[9;1H\x1b[Kgot " + key.hex() + ".")
show("\x1b[?1049l")`

func TestNewAttachesAndTheSessionOutlivesEverything(t *testing.T) {
	w := newWorld(t)
	term := w.onTerminal("new", "--name", "a")
	term.shows("root@a" + strings.TrimSpace(prompt))
	term.press("kept=$((6*7)); stty size\r")
	term.shows("31 101")
	for i, verb := range words("pause sleep hibernate") {
		w.lull(verb, "a")
		term.press(fmt.Sprintf("echo %d $kept\r", i))
		term.shows(fmt.Sprint(i, " 42"))
		Equal(t, decode[api.Sandbox](w, "wait", "a", "--state", "running").Reason, "user_input")
	}
	w.lull("host", "stop")
	term.shows("Press a key")
	term.press("echo stopped $kept\r")
	term.shows("stopped 42")
	w.kill(w.host().PID)
	term.shows("Press a key")
	term.press("echo killed $kept\r")
	term.shows("killed 42")

	term.press("echo last $kept\r" + detachKeys)
	Equal(t, term.exitCode(), 0)
	Contains(t, term.text(), "attach a shell")
	Equal(t, term.isCooked(), true)
	w.lull("hibernate", "a")
	again := w.onTerminal("up", "a", "--cpus", "1")
	again.shows("last 42")
	Contains(t, again.text(), "ignored: --cpus")
	Equal(t, strings.Count(again.text(), "31 101"), 1)
	again.press("exit 7\r")
	Equal(t, again.exitCode(), 7)
	Equal(t, decode[map[string]any](w, "up", "a")["session"], "shell")
	Equal(t, w.inspect("a").Sessions, 1)
}

func TestReattachingEqualsNeverLeaving(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	stayed := w.onTerminal("run", "a", "-t", "--name", "editor", "--", "python3", "-c", editor)
	stayed.shows("ready")
	blank := w.onTerminal("sessions", "a")
	blank.exitCode()
	for i, keys := range []string{detachKeys, "\x1b[93;5u\x1b[93;5:3u\x1b[93;5u", "\x1b[27;5;93~\x1b[27;5;93~"} {
		w.lull(words("pause sleep hibernate")[i], "a")
		back := w.onTerminal("attach", "a")
		back.shows("ready")
		back.press(fmt.Sprint(i))
		stayed.shows(fmt.Sprintf("got 3%d.", i))
		back.shows(fmt.Sprintf("got 3%d.", i))
		Equal(t, back.state(), stayed.state())
		Contains(t, back.state(), "\x1b[?1002h", "\x1b[?2004h", "編集")

		back.press(keys)
		Equal(t, back.exitCode(), 0)
		Contains(t, back.text(), "under it")
		for _, term := range []*terminal{back, blank} {
			term.screen.Feed([]byte("\x1b[H\x1b[2J\x1b7\x1b[?1049h\x1b7\x1b[?1049l"))
		}
		Equal(t, back.state(), blank.state())
	}

	// One Ctrl-] is the program's.
	stayed.press("\x1d")
	stayed.shows("got 1d.")
	// A change of focus is no key.
	w.lull("hibernate", "a")
	stayed.press("\x1b[I")
	OK(t, stayed.cmd.Process.Signal(syscall.SIGTERM))
	Equal(t, stayed.exitCode(), 0)
	Equal(t, stayed.isCooked(), true)
	w.is("a", api.Hibernated, "user_hibernate")
}

func TestSizesAndKeysWorkForAPlainUser(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	w.sh("a", "useradd -m -s /bin/bash me")
	first := w.onTerminalOf(90, 20, "run", "a", "-t", "-u", "me", "stty", "size")
	Equal(t, first.exitCode(), 0)
	Contains(t, first.text(), "20 90")

	term := w.onTerminal("shell", "a", "--user", "me")
	term.shows("me@a:")
	for i := range 2 {
		term.resize(120+i, 40)
		w.sh("a", fmt.Sprintf(`until [ "$(stty size </proc/$(pgrep -u me bash)/fd/0)" = "40 %d" ]; do :; done`, 120+i))
		for key, status := range map[string]string{"\x03": "130", "\x1a": "148", "\x04": "0"} {
			term.press("cat\r")
			w.sh("a", "until pgrep -x -r S cat; do :; done")
			term.press(key)
			w.sh("a", "while pgrep -x -r S cat; do :; done")
			term.press(fmt.Sprintf("echo round %d $?; kill -9 %%%% 2>&-\r", i))
			term.shows(fmt.Sprint("round ", i, " ", status))
		}
		w.lull("hibernate", "a")
		// A resize while it dozes neither wakes it nor is lost.
		for cols := range 100 {
			term.resize(20+cols, 30)
		}
		term.press("until [ \"$(stty size)\" = '30 119' ]; do :; done; echo sized $((" + fmt.Sprint(i) + "+0))\r")
		term.shows(fmt.Sprint("sized ", i))
	}
}

func TestSeveralViewers(t *testing.T) {
	w := newWorld(t)
	w.lull("up", "a")
	large, small := w.onTerminal("attach", "a"), w.onTerminalOf(60, 12, "attach", "a", "shell")
	watcher := w.onTerminalOf(40, 50, "attach", "a", "--read-only")
	for _, term := range []*terminal{large, small, watcher} {
		term.shows("root@a")
	}
	Equal(t, decode[[]api.Process](w, "sessions", "a")[0].Viewers, 3)
	watcher.press("touch watched\r")
	for typist, size := range map[*terminal]string{large: "31 101", small: "12 60"} {
		typist.press("stty size\r")
		for _, term := range []*terminal{large, small, watcher} {
			term.shows(size)
		}
	}
	// The session answers a query once, however many terminals could.
	large.press(`printf '\e[6n'; read -sd R; read -st 0.3 -n 1 || echo answered $((0+1))` + "\r")
	large.shows("answered 1")
	w.sh("a", "test ! -e watched")

	w.lull("hibernate", "a")
	watcher.press("x")
	watcher.detach()
	w.eventually("the watcher is not counted", func() bool { return decode[[]api.Process](w, "sessions", "a")[0].Viewers == 2 })
	w.is("a", api.Hibernated, "user_hibernate")

	w.lull("sessions", "a", "restart", "shell")
	large.press("echo $((40+2)) again\r")
	small.shows("42 again")
	w.lull("sessions", "a", "--end", "shell")
	Equal(t, large.exitCode(), 129)
	Equal(t, small.exitCode(), 129)
	Equal(t, len(decode[[]api.Process](w, "sessions", "a")), 0)
}

func TestAFloodEndsOnTheRightScreenAndWaitsForNobody(t *testing.T) {
	w := newWorld(t)
	w.lull("up", "a")
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	dead := Must(w.api.Attach(ctx, "a", api.AttachRequest{Terminal: api.TerminalSize{Cols: 101, Rows: 31}}))
	term := w.onTerminal("attach", "a")
	term.shows("root@a")
	before := w.inspect("a").MemoryBytes
	lines := feasible(10_000_000)
	term.press(fmt.Sprintf("seq %d; echo $((1+1))done\r", lines))
	term.eventually("the flood ends", func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		return strings.Contains(term.screen.Text(), fmt.Sprint(lines, "\n2done"))
	})
	term.shows(fmt.Sprintln(lines - 4000))
	var last strings.Builder
	for n := lines - 4000; n <= lines; n++ {
		fmt.Fprintln(&last, n)
	}
	Equal(t, strings.Contains(term.text(), last.String()), true)
	Equal(t, strings.Contains(w.lull("screen", "a", "--scrollback"), last.String()), true)
	if grew := w.inspect("a").MemoryBytes - before; grew > int64(40+subject.warmingMiB)<<20 {
		t.Fatal("the flood took", grew>>20, "MiB")
	}
	cancel()
	_, _ = dead.Wait(ctx, io.Discard, io.Discard)

	later := w.onTerminal("attach", "a")
	later.shows("2done")
	Equal(t, strings.Contains(later.text(), last.String()), true)
}

func TestSavedScreens(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	start := func(text string) {
		w.lull("run", "a", "-dt", "--name", "s", "--", "sh", "-c", `printf '\033[31m%s\033]0;title\a' "$0"; touch /tmp/$0; exec cat`, text)
		w.sh("a", "until [ -e /tmp/"+text+" ]; do :; done")
	}
	savedFiles := func() string { return w.onHost("find store -name '*.screen' | wc -l") }
	start("first")
	Equal(t, decode[api.Screen](w, "screen", "a").Live, true)
	for _, verb := range words("pause sleep hibernate") {
		w.sh("a", "echo "+verb+" > /dev/pts/0")
		w.lull(verb, "a")
		saved := decode[api.Screen](w, "screen", "a", "s")
		Equal(t, strings.HasSuffix(saved.Text, verb+"\n") && !saved.Live, true)
	}
	w.lull("host", "stop")
	Equal(t, w.lull("screen", "a"), "firstpause\nsleep\nhibernate")
	Contains(t, w.lull("sessions", "a"), "s ", "running", "80x24")
	Equal(t, w.host().Running, false)
	w.is("a", api.Hibernated, "user_hibernate")

	// After a crash, the last periodic save shows what was going on.
	w.lull("config", "set", "host.screen_capture_every", "50ms")
	w.sh("a", "echo periodic > /dev/pts/0")
	w.eventually("the screen is saved", func() bool { return w.onHost("grep -rl periodic store/processes || true") != "" })
	w.kill(w.only(subject.kernel))
	w.lull("wait", "a", "--state", "stopped")
	Contains(t, w.lull("screen", "a"), "periodic")
	Equal(t, decode[[]api.Process](w, "sessions", "a")[0].State, api.ProcessStopped)

	for _, verb := range words("shutdown reset rm") {
		start(verb)
		w.lull("hibernate", "a")
		Equal(t, savedFiles(), "1")
		w.lull(verb, "a", "-y")
		Equal(t, savedFiles(), "0")
		w.refused(1, words("screen a"), "no sessions")
	}
}

func TestNoAnswerIsLeftForTheUsersShell(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a", "--start")
	cmd := w.command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `"$0" run a -t true; echo asking; read -r line; echo "read [$line]"`, program}
	master := Must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80}))
	defer func() { _ = master.Close() }()
	output := bufio.NewReader(master)
	until := func(text string) (read string) {
		for !strings.HasSuffix(read, text) {
			read += string(Must(output.ReadByte()))
		}
		return read
	}
	// This terminal is so far away that the session has ended before it answers.
	Contains(t, until("\x1b[c"), "\x1b]11;?")
	Must(master.WriteString("\x1b]11;rgb:0000/0000/0000\a\x1b[?62c"))
	until("asking")
	Must(master.WriteString("typed\n"))
	Contains(t, until("]\r\n"), "read [typed]")
	OK(t, cmd.Wait())
}

func TestSessionMistakes(t *testing.T) {
	w := newWorld(t)
	w.lull("create", "a")
	w.refused(2, words("attach a"), "needs a terminal")
	w.refused(2, words("shell a"), "needs a terminal")
	w.refused(2, words("up"), "NAME is missing")
	w.refused(1, words("sessions a --end none"), "no process or session")
	term := w.onTerminal("attach", "a", "none")
	Equal(t, term.exitCode(), 1)
	Contains(t, term.text(), "no session", "lull sessions a")
	w.is("a", api.Stopped, "user_create")
	term = w.onTerminal("run", "a", "-t", "nothing")
	Equal(t, term.exitCode(), 127)
	Equal(t, w.try("run", "a", "-t", "--", "sh", "-c", "echo shown; exit 4"), result{"shown\n", "", 4})
}
