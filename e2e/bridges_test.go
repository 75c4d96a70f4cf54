package e2e

import (
	"os"
	"strings"
	"testing"

	"lull/api"
	. "lull/internal/testkit"
)

// desktop returns the environment of a host whose browser and clipboard are files in dir.
func desktop(dir string) []string {
	for name, script := range map[string]string{"xdg-open": `echo "$@" >> "$0.log"`, "wl-copy": `cat > "$0.log"`} {
		if err := os.WriteFile(dir+"/"+name, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			panic(err)
		}
	}
	return []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "BROWSER=", "WAYLAND_DISPLAY=none"}
}

func (w *world) holds(file, text string) {
	w.Helper()
	w.eventually(file+" holds "+text, func() bool {
		got, _ := os.ReadFile(file)
		return string(got) == text
	})
}

func TestLinksOpenOnTheHost(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, desktop(dir)...)
	w.lull("up", "a")
	w.lull("run", "a", "-d", "xdg-open", "http://localhost/unseen")
	w.logs("xdg-open", "nobody is attached")
	events := Must(w.api.Events(w.ctx, "a"))
	term := w.onTerminal("attach", "a")
	term.shows("root@a")
	Contains(t, w.try("exec", "a", "-u", "1000", "xdg-open", "http://localhost/first?a=1&b").stderr, "opened in the host's browser")
	Equal(t, Must(events.Next()).Message, "http://localhost/first?a=1&b")
	term.shows("the sandbox opened http://localhost/first")
	w.holds(dir+"/xdg-open.log", "http://localhost/first?a=1&b\n")

	refused := func(link, says string) {
		r := w.try("exec", "a", "xdg-open", link)
		Equal(t, r.code, 1)
		Contains(t, r.stderr, says)
	}
	refused("file:///etc/passwd", "only http and https")
	w.lull("config", "set", "bridges.open_links", "false")
	refused("http://localhost/off", "bridges.open_links is off")
	w.lull("config", "set", "bridges.open_links", "true")
	w.lull("host", "stop")
	w.sh("a", `python3 -c 'import webbrowser; assert webbrowser.open("https://localhost/second")'`)
	w.holds(dir+"/xdg-open.log", "http://localhost/first?a=1&b\nhttps://localhost/second\n")
	Contains(t, w.try("exec", "a", "sh", "-c", "while xdg-open http://localhost/; do :; done").stderr, "too many links")
}

func TestTheClipboardIsWrittenAndNeverRead(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, desktop(dir)...)
	w.lull("create", "a", "--start")
	const script = `printf '\033]52;c;Y29waWVk\a\033]52;c;?\a\033Ptmux;\033\033]52;c;?\a\033\\' >&2; echo asked; read -r line; echo "read $line."`
	for _, on := range []bool{true, false} {
		for _, command := range []string{"run a -t", "exec a -it", "exec a -i"} {
			_ = os.Remove(dir + "/wl-copy.log")
			events := Must(w.api.Events(w.ctx, "a"))
			term := w.onTerminal(append(words(command), "--", "bash", "-c", script)...)
			term.expect("asked")
			if on {
				w.holds(dir+"/wl-copy.log", "copied")
				Equal(t, Must(events.Next()).Type, api.EventCopied)
			}
			term.press("typed\r")
			Equal(t, term.exitCode(), 0)
			Contains(t, term.all, "read typed.")
			Equal(t, strings.Contains(term.all, "\x1b]52;c;Y29waWVk"), on)
			Equal(t, strings.Contains(term.text(), "copied 6 B to your clipboard"), on)
			Equal(t, strings.Contains(term.all, "]52;c;?"), false)
			OK(t, events.Close())
		}
		w.lull("config", "set", "bridges.clipboard", "false")
	}
}
