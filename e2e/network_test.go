package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

// follow runs the command that the log gives for the latest refusal, and returns its rule.
func (w *world) follow(name string) string {
	w.Helper()
	verdicts := slices.DeleteFunc(decode[[]api.Verdict](w, "net", "log", name), func(v api.Verdict) bool { return v.Command == "" })
	last := verdicts[len(verdicts)-1]
	w.lull(words(last.Command)[1:]...)
	return last.Rule
}

func TestModesAndRulesApplyLiveAndAreKept(t *testing.T) {
	i := newIsland(t, "")
	i.name(farPublic, "a.test", "x.b.test", "github.com")
	i.serveWeb(http.HandlerFunc(sayHost))
	i.lull(words("create a --start")...)
	reach := func() string {
		return i.sh("a", "for u in https://a.test https://github.com http://"+farPublic+"; do curl -s -m 10 $u || printf $?; echo; done | xargs")
	}
	Equal(t, reach(), "6 github.com 7")
	Equal(t, strings.Contains(i.questions(), "a.test"), false)
	Contains(t, i.lull("net", "log", "a"), "refused  dns a.test", "lull net allow a a.test", "allowed  tcp github.com:443 ("+farPublic+")")
	for mode, want := range map[string]string{"none": "6 6 7", "Locked": "6 6 7", "open": "a.test github.com " + farPublic} {
		Contains(t, i.lull("set", "a", "--network", mode), "applies now")
		Equal(t, reach(), want)
	}

	i.lull(words("set a --network none")...)
	i.lull(words("net allow a A.test:443,*.b.test " + farPublic + "/24:80")...)
	i.lull(words("net deny a *.b.test:443")...)
	for _, step := range []string{"hibernate a", "stop a", "host stop", "kill"} {
		if step == "kill" {
			i.kill(i.host().PID)
		} else {
			i.lull(words(step)...)
		}
		Equal(t, reach(), "a.test 6 "+farPublic)
		Equal(t, i.curl("a", "http://x.b.test")+i.curl("a", "https://x.b.test")+i.curl("a", "http://a.test"), "x.b.test77")
	}
	Contains(t, i.lull("net", "show", "a"), "none", "allow      a.test:443", "allow      198.51.100.0/24:80", "deny       *.b.test:443")
	Contains(t, i.lull("ls"), "none")
	i.lull(words("net forget a *.b.test:443")...)
	Equal(t, i.curl("a", "https://x.b.test"), "x.b.test")

	i.refused(2, words("net allow a ok.test http://a.test/path"), "path")
	i.refused(2, words("net allow a host"), "one port at a time")
	i.refused(1, words("net forget a ok.test"), "no rule ok.test")
	i.refused(2, words("set a --network wide"), "no network mode")
	i.refused(2, words("create b --allow a..b"), "not a destination")
	i.lull(words("config set defaults.network locked")...)
	Equal(t, decode[api.Sandbox](i.world, "create", "b").Network, api.NetworkLocked)

	// Looking needs no host.
	i.lull("host", "stop")
	Contains(t, i.lull("net", "log", "a", "--refused")+i.lull("net", "show", "a"), "dns a.test", "a.test:443")
	Equal(t, i.host().Running, false)
}

func TestEvenOpenKeepsTheHostAndItsNeighboursClosed(t *testing.T) {
	i := newIsland(t, "")
	i.serveWeb(http.HandlerFunc(sayHost))
	own := i.listen(i.hostNet, ":8080")
	go func() { _ = http.Serve(own, http.HandlerFunc(sayHost)) }()
	i.name(farPrivate, "intranet.test")
	i.name("127.0.0.1", "rebound.test")
	i.lull(words("create a --start --network open")...)
	i.lull(words("create b --start")...)
	i.lull(words("run b -d -- python3 -m http.server 9000")...)
	i.lull(words("port add b 0.0.0.0:9000:9000")...)
	for _, target := range []string{hostPublic + ":9000", hostPrivate + ":9000", "198.18.0.1:9000", "198.18.0.1:8080", "rebound.test:8080", api.HostName + ":8080"} {
		Equal(t, i.curl("a", "http://"+target), "7")
	}
	Contains(t, i.lull("net", "log", "a"), "lull net allow a host:8080")
	for _, c := range []struct{ target, rule string }{
		{"intranet.test", "intranet.test:80"}, {farPrivate, farPrivate + ":80"}, {hostPublic + ":8080", hostPublic + ":8080"},
	} {
		Equal(t, i.curl("a", "http://"+c.target), "7")
		Equal(t, i.follow("a"), c.rule)
		Equal(t, i.curl("a", "http://"+c.target), c.target)
	}
	Contains(t, i.lull("net", "allow", "a", "host:8080"), "inside: "+api.HostName+":8080", "private address "+farPrivate)
	Equal(t, i.curl("a", "http://"+api.HostName+":8080")+i.curl("a", "http://"+api.HostName+":9000"), api.HostName+":80807")

	cmd := i.command("net", "log", "a", "--follow", "--json", "--refused")
	lines := json.NewDecoder(Must(cmd.StdoutPipe()))
	OK(t, cmd.Start())
	i.curl("a", "http://"+farPrivate+":81")
	for v := (api.Verdict{}); v.Port != 81; {
		OK(t, lines.Decode(&v))
		Equal(t, v.Allowed, false)
	}
	i.lull(words("rm --force a")...)
	OK(t, cmd.Wait())
}

// chat is a program that holds one connection. It reports each line that comes, and how the connection ends.
type chat struct {
	*world
	name   string
	server net.Conn
	lines  *bufio.Reader
}

func (w *world) startChat(name string, listener net.Listener) *chat {
	w.lull("run", "a", "-d", "--name", name, "--", "python3", "-uc", fmt.Sprintf(`
import signal, socket, sys
s = socket.create_connection((%q, %d))
def last_words(*_):
    try: s.send(b"last words\n"); socket.create_connection(s.getpeername())
    finally: sys.exit()
signal.signal(signal.SIGTERM, last_words)
try:
    for line in s.makefile("rb"): s.send(line)
except OSError as e: print("ended:", e)`, api.HostName, listener.Addr().(*net.TCPAddr).Port))
	server := Must(listener.Accept())
	OK(w, server.SetDeadline(time.Now().Add(time.Minute)))
	return &chat{w, name, server, bufio.NewReader(server)}
}

func (c *chat) say(line string) { Must(fmt.Fprintln(c.server, line)) }

func (c *chat) hears(line string) {
	c.Helper()
	Equal(c, Must(c.lines.ReadString('\n')), line+"\n")
}

// endsSoon checks that the program hears of the end, though it sends nothing.
func (c *chat) endsSoon() {
	c.Helper()
	began := time.Now()
	c.eventually("the program hears", func() bool { return strings.Contains(c.lull("logs", "a", c.name), "ended:") })
	Equal(c, time.Since(began) < 2*time.Second, true)
}

func loopbackListener(t *testing.T) (listener net.Listener, rule string) {
	listener = Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	return listener, fmt.Sprint("host:", listener.Addr().(*net.TCPAddr).Port)
}

func TestOutsideConnectionsCarryOnOrFailAtOnce(t *testing.T) {
	w := newWorld(t)
	listener, rule := loopbackListener(t)
	w.lull("create", "a", "--start", "--allow", rule)
	c := w.startChat("first", listener)
	for range 3 {
		for _, doze := range [][]api.Verb{{api.Pause}, {api.Sleep}, {api.Hibernate}, {api.Sleep, api.Hibernate}} {
			c.say("before")
			w.do("a", doze...)
			c.say("meanwhile")
			Equal(t, w.inspect("a").State == api.Running, false)
			w.do("a", api.Start)
			began := time.Now()
			c.hears("before")
			c.hears("meanwhile")
			Equal(t, time.Since(began) < 2*time.Second, true)
		}
	}
	for n, lose := range []func(*chat){
		func(c *chat) {
			w.do("a", api.Hibernate)
			_, _ = c.server.(*net.TCPConn).SetLinger(0), c.server.Close()
		},
		func(*chat) { w.lull("host", "stop") },
		func(*chat) { w.kill(w.host().PID) },
		func(*chat) {
			w.do("a", api.Sleep)
			w.lull("net", "deny", "a", rule)
			w.do("a", api.Hibernate)
		},
	} {
		c := w.startChat(fmt.Sprint("lost-", n), listener)
		lose(c)
		w.lull("start", "a")
		c.endsSoon()
	}
}

func TestATransferLosesNothingThroughCycles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	listener, rule := loopbackListener(t)
	go serveEcho(listener)
	w.lull("create", "a", "--start", "--allow", rule)
	w.lull("run", "a", "-d", "--name", "copy", "--", "python3", "-c", fmt.Sprintf(`
import os, socket, threading, zlib
s, sent, got, size = socket.create_connection((%q, %s)), 0, 0, 0
def send():
    global sent
    while not os.path.exists("/stop"):
        data = os.urandom(100000)
        sent = zlib.crc32(data, sent); s.sendall(data)
    s.shutdown(socket.SHUT_WR)
threading.Thread(target=send).start()
while data := s.recv(1 << 20):
    got, size = zlib.crc32(data, got), size + len(data)
    if size >> 22 != size - len(data) >> 22: open("/moved", "w").close()
print("same" if sent == got and size > 1e6 else "differs")`, api.HostName, strings.TrimPrefix(rule, "host:")))
	// This one's server says nothing, so the guest must send again unasked.
	sink, sinkRule := loopbackListener(t)
	go func() { _, _ = io.Copy(io.Discard, Must(sink.Accept())) }()
	w.lull("net", "allow", "a", sinkRule)
	w.lull("run", "a", "-d", "--", "python3", "-c", fmt.Sprintf(`
import socket
s, data = socket.create_connection((%q, %s)), bytes(1 << 22)
while True: s.sendall(data); open("/sent", "w").close()`, api.HostName, strings.TrimPrefix(sinkRule, "host:")))
	w.sh("a", "until [ -e /sent ]; do sleep 0.02; done")
	for range 6 {
		for _, doze := range [][]api.Verb{{api.Pause}, {api.Hibernate}, {api.Sleep, api.Hibernate}} {
			// Whatever was in flight, both move again.
			w.sh("a", fmt.Sprintf(`rm -f /moved /sent; timeout %g sh -c 'until [ -e /moved -a -e /sent ]; do sleep 0.02; done'`, patient(5*time.Second).Seconds()))
			w.do("a", append(doze, api.Start)...)
		}
	}
	w.sh("a", "touch /stop")
	Equal(t, w.lull("logs", "a", "copy", "-f"), "same")
}

func TestStoppingAPausedSandboxCutsItsNetworkFirst(t *testing.T) {
	w := newWorld(t)
	listener, rule := loopbackListener(t)
	w.lull("create", "a", "--start", "--allow", rule)
	c := w.startChat("free", listener)
	w.lull("stop", "a")
	c.hears("last words")
	OK(t, Must(listener.Accept()).Close())

	for _, between := range []string{"inspect a", "host stop"} {
		c = w.startChat("paused", listener)
		w.lull("pause", "a")
		w.lull(words(between)...)
		w.lull("stop", "a")
		text, _ := io.ReadAll(c.lines)
		Equal(t, string(text), "")
	}
	OK(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(50*time.Millisecond)))
	_, err := listener.Accept()
	Contains(t, fmt.Sprint(err), "timeout")
}

func TestAGreedyGuestStarvesNobody(t *testing.T) {
	w := newWorld(t)
	listener, rule := loopbackListener(t)
	// The mock's own buffers would otherwise take gigabytes of this machine.
	server := &http.Server{ConnState: func(conn net.Conn, _ http.ConnState) { _ = conn.(*net.TCPConn).SetWriteBuffer(64 << 10) }}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sayHost(w, r)
		for endless := make([]byte, 64<<10); r.URL.Path == "/endless" && r.Context().Err() == nil; {
			_, _ = w.Write(endless)
		}
	})
	go func() { _ = server.Serve(listener) }()
	address := api.HostName + strings.TrimPrefix(rule, "host")
	for _, name := range words("a b") {
		w.lull("create", name, "--start", "--allow", rule)
	}
	w.lull("run", "a", "-d", "--name", "greedy", "--", "python3", "-uc", fmt.Sprintf(`
import socket
host, port = %q.split(":")
held, to = [], (socket.gethostbyname(host), int(port))
try:
    while True:
        s = socket.socket(); s.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096); s.connect(to)
        s.send(b"GET /endless HTTP/1.1\r\nHost: x\r\n\r\n"); held.append(s)
except ConnectionRefusedError: print("held", len(held))
dns = socket.socket(type=socket.SOCK_DGRAM)
for n in range(10**9): dns.sendto(b"\0\0\1\0\0\1\0\0\0\0\0\0\x09%%09d\4test\0\0\1\0\1" %% n, ("198.18.0.1", 53))`, address))
	w.eventually("it has all that it may", func() bool { return w.lull("logs", "a", "greedy") == "held 1024" })
	w.eventually("its questions are refused", func() bool { return strings.Contains(w.lull("net", "log", "a"), "questions a second") })
	for range 10 {
		Equal(t, w.curl("b", "-m 2 http://"+address), address)
	}
	var peakKiB int
	Must(fmt.Sscan(w.onHost(fmt.Sprintf("awk '/VmHWM/ {print $2}' /proc/%d/status", w.host().PID)), &peakKiB))
	t.Log("the host's peak, MiB:", peakKiB>>10)
	Equal(t, peakKiB < 700<<10, true)
}
