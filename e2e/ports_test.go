package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"lull/api"
	. "lull/internal/testkit"
)

// browser finds *.localhost on the loopback, as browsers do, and keeps no connection.
var browser = &http.Client{Timeout: patient(20 * time.Second), Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
}}}

// get returns the body, or the error.
func get(address string) string {
	res, err := browser.Get(address)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = res.Body.Close() }()
	body, _ := io.ReadAll(res.Body)
	return strings.TrimSpace(string(body))
}

func direct(p api.Port) string { return fmt.Sprint("http://127.0.0.1:", p.HostPort) }

const pythonServer = `
import http.server, socket, sys
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self): self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n")
http.server.ThreadingHTTPServer.address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
http.server.ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()`

// serveIn runs a server in sandbox a, and returns its port once it answers "ok".
func (w *world) serveIn(port int, argv ...string) api.Port {
	w.Helper()
	w.lull(append([]string{"run", "a", "-d", "--restart", "always", "--name", fmt.Sprint("server-", port), "--"}, argv...)...)
	p := decode[api.Port](w, "port", "add", "a", fmt.Sprint("0:", port))
	w.eventually("the server answers", func() bool { return get(direct(p)) == "ok" })
	return p
}

func (w *world) servePython(address string, port int) api.Port {
	w.Helper()
	return w.serveIn(port, "python3", "-c", pythonServer, address, fmt.Sprint(port))
}

func TestAPortReachesAServerWhereverItIsBound(t *testing.T) {
	w := newWorld(t)
	w.lull(words("create a --start --network none")...)
	var held []*bufio.ReadWriter
	for n, address := range words("0.0.0.0 :: 198.18.0.2 127.0.0.1 ::1 127.0.1.1") {
		p := w.servePython(address, 8000+n)
		Equal(t, get(p.Preview), "ok")
		conn := Must(net.Dial("tcp", fmt.Sprint(p.Address, ":", p.HostPort)))
		OK(t, conn.SetDeadline(time.Now().Add(patient(time.Minute))))
		held = append(held, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)))
	}
	// A request on a connection that is already open wakes it too.
	for range 2 {
		for _, conn := range held {
			_, _ = conn.WriteString("GET / HTTP/1.1\r\n\r\n")
			OK(t, conn.Flush())
			Equal(t, string(Must(io.ReadAll(Must(http.ReadResponse(conn.Reader, nil)).Body))), "ok\n")
			w.do("a", api.Hibernate)
		}
	}
}

func TestPortsLastAndGoWithTheirSandbox(t *testing.T) {
	w := newWorld(t, "LULL_HOST_IDLE=200ms")
	w.lull(words("create a --start")...)
	p := w.servePython("127.0.0.1", 8000)
	Equal(t, p.Address, "127.0.0.1")
	for _, steps := range []string{"sleep a", "hibernate a", "restart a", "host stop,host start", "hibernate a,kill,host start", "kill,host start"} {
		for step := range strings.SplitSeq(steps, ",") {
			if step == "kill" {
				w.kill(w.host().PID)
			} else {
				w.lull(words(step)...)
			}
		}
		if steps == "restart a" {
			w.eventually("the server is back", func() bool { return get(direct(p)) == "ok" })
		}
		Equal(t, get(direct(p))+get(p.Preview), "okok")
	}
	// The host stays for a port that could wake a sandbox.
	w.lull("hibernate", "a")
	time.Sleep(500 * time.Millisecond)
	Equal(t, get(direct(p)), "ok")
	w.is("a", api.Running, "traffic")

	// Something else took the port while there was no host.
	w.lull("host", "stop")
	Contains(t, w.lull("port", "ls", "a"), "no host is running")
	squatter := Must(net.Listen("tcp", fmt.Sprint("127.0.0.1:", p.HostPort)))
	w.lull("host", "start")
	Contains(t, w.lull("port", "ls", "a"), "address already in use")
	Equal(t, get(p.Preview), "ok")
	w.refused(1, words(fmt.Sprint("port add a ", p.HostPort, ":1")), "already in use")
	Equal(t, decode[api.Port](w, "port", "add", "a", fmt.Sprint(p.HostPort)).HostPort != p.HostPort, true)
	OK(t, squatter.Close())
	w.do("a", api.Hibernate, api.Wake)
	Equal(t, get(direct(p)), "ok")

	Contains(t, get(strings.Replace(p.Preview, "8000-", "8001-", 1)), "lull port add a 8001")
	Contains(t, get(strings.Replace(p.Preview, ".localhost", ".example.com", 1)), "PORT-NAME.localhost")
	Contains(t, get(decode[api.Port](w, "port", "add", "a", "0:8001").Preview), "no server in a answers on port 8001")
	w.lull(words("port rm a 8001")...)
	w.refused(1, words("port rm a 8001"), "no port 8001")
	for _, bad := range words("0 65536 x 1:2:3:4 example.com:1:2 53/udp") {
		w.refused(2, []string{"port", "add", "a", bad})
	}

	// Traffic starts nothing, and the host may then leave.
	w.lull("stop", "a")
	Equal(t, get(direct(p)) != "ok" && w.inspect("a").State == api.Stopped, true)
	w.eventually("the host leaves", func() bool { return !w.host().Running })
	w.lull("start", "a")
	w.eventually("the server is back", func() bool { return get(direct(p)) == "ok" })
	w.lull(words("rm --force a")...)
	w.lull(words("create a --start")...)
	Contains(t, get(direct(p)), "refused")
	Equal(t, w.lull("port", "ls", "a", "--json"), "[]")
}

func TestTrafficNeverUndoesAPause(t *testing.T) {
	w := newWorld(t)
	w.lull(words("create a --start")...)
	p := w.servePython("0.0.0.0", 8000)
	for state, steps := range map[api.State][]string{api.Paused: nil, api.Hibernated: {"host stop", "host start"}} {
		w.lull("pause", "a")
		for _, step := range steps {
			w.lull(words(step)...)
		}
		answer := make(chan string)
		go func() { answer <- get(direct(p)) }()
		select {
		case got := <-answer:
			t.Fatal("it answered:", got)
		case <-time.After(300 * time.Millisecond):
		}
		Equal(t, w.inspect("a").State, state)
		w.lull("start", "a")
		Equal(t, <-answer, "ok")
	}
}

func (w *world) lendGoServer() {
	build := exec.Command("scripts/go", "build", "-o", filepath.Join(w.dir, "server"), "./e2e/testdata/server")
	build.Dir, build.Stderr = Root(), os.Stderr
	OK(w, build.Run())
	w.lull("cp", "server", "a:/server")
}

func TestServersAnswerFromTheInstantOfTheWake(t *testing.T) {
	w := newWorld(t)
	w.lull(words("create a --start")...)
	w.lendNode("a")
	w.lendGoServer()
	servers := []api.Port{
		w.servePython("0.0.0.0", 8000),
		w.serveIn(8001, "node", "-e", `require("http").createServer((_, res) => res.end("ok")).listen(8001, "localhost")`),
		w.serveIn(8002, "/server", ":8002"),
	}
	for range feasible(100) {
		w.do("a", api.Hibernate)
		answers := make(chan string)
		for _, p := range servers {
			go func() { answers <- get(direct(p)) }()
		}
		began := time.Now()
		Equal(t, <-answers+<-answers+<-answers, "okokok")
		Equal(t, time.Since(began) < patient(5*time.Second), true)
	}

	ws, _, err := websocket.Dial(w.ctx, Must(url.JoinPath(servers[2].Preview, "echo")), &websocket.DialOptions{HTTPClient: &http.Client{Transport: browser.Transport}})
	OK(t, err)
	for _, doze := range []api.Verb{api.Sleep, api.Hibernate} {
		w.do("a", doze)
		OK(t, ws.Write(w.ctx, websocket.MessageText, []byte(doze)))
		_, echoed, err := ws.Read(w.ctx)
		OK(t, err)
		Equal(t, string(echoed), string(doze))
	}
	w.lull(words("port rm a 8002")...)
	_, _, err = ws.Read(w.ctx)
	Equal(t, err != nil && w.ctx.Err() == nil, true)
}
