package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"lull/api"
	. "lull/internal/testkit"
)

// dozes waits until a sandbox has been put away for idleness.
func (w *world) dozes(name string, state api.State) {
	w.Helper()
	if w.try("wait", name, "--state", string(state), "--timeout", patient(30*time.Second).String()).code != 0 {
		w.Fatalf("it did not doze: %+v", w.inspect(name).Liveness)
	}
	w.is(name, state, api.ReasonIdleTimeout)
}

func (w *world) transitions(name, reason string) (n int) {
	for _, t := range Must(w.api.History(w.ctx, name)) {
		if t.Reason == reason {
			n++
		}
	}
	return n
}

// staysAwake checks that a sandbox with an idle time of 2 s outlasts that and any grace, and says why.
func (w *world) staysAwake(name, why string) {
	w.Helper()
	before := w.transitions(name, api.ReasonIdleTimeout)
	time.Sleep(5 * time.Second)
	s := w.inspect(name)
	Equal(w, fmt.Sprint(s.State, " ", s.Activity, " ", w.transitions(name, api.ReasonIdleTimeout)-before), "running working 0")
	Contains(w, strings.Join(s.KeptAwakeBy, "; "), why)
}

// each runs as many cases at once as it can, each with a sandbox of its name that has an idle time of 2 s.
func (w *world) each(cases map[string]func(w *world, name string)) {
	var all sync.WaitGroup
	turns := make(chan bool, max(2, feasible(len(cases))))
	for name, run := range cases {
		all.Go(func() {
			turns <- true
			defer func() { <-turns }()
			w.Run(name, func(t *testing.T) {
				own := *w
				own.T = t
				own.lull("create", name, "--idle", "2s")
				run(&own, name)
			})
		})
	}
	all.Wait()
}

// slowModel answers when finish is called. With a query it sends its headers at once.
func slowModel(w *world, start func(http.Handler) *httptest.Server) (url string, finish func()) {
	answer := make(chan struct{})
	server := start(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			_ = http.NewResponseController(out).Flush()
		}
		<-answer
		_, _ = io.WriteString(out, "the answer")
	}))
	finish = sync.OnceFunc(func() { close(answer) })
	w.Cleanup(server.Close)
	w.Cleanup(finish)
	return strings.Replace(server.URL, "127.0.0.1", api.HostName, 1), finish
}

func TestWorkKeepsASandboxAwake(t *testing.T) {
	asks := func(start func(http.Handler) *httptest.Server, path string) func(*world, string) {
		return func(w *world, name string) {
			url, finish := slowModel(w, start)
			w.lull("net", "allow", name, url[strings.Index(url, api.HostName):])
			w.lull("run", name, "-d", "--", "curl", "-sk", "-o", "/answer", url+path)
			w.staysAwake(name, "an answer awaited from "+api.HostName)
			finish()
			w.dozes(name, api.Hibernated)
			Equal(w, w.sh(name, "cat /answer"), "the answer")
		}
	}
	runs := func(why string, args ...string) func(*world, string) {
		return func(w *world, name string) {
			w.lull(append([]string{"run", name, "-d", "--name", "job"}, args...)...)
			w.staysAwake(name, why)
			w.lull("kill", name, "job")
			w.dozes(name, api.Hibernated)
		}
	}
	execs := func(flags ...string) func(*world, string) {
		return func(w *world, name string) {
			Equal(w, w.talkTo(w.command(slices.Concat([]string{"exec", name}, flags, []string{"--", "sh", "-c", "echo begun; exec sleep 100"})...)).hear(), "begun")
			w.staysAwake(name, "a command in flight: sh")
		}
	}
	newWorld(t).each(map[string]func(*world, string){
		"model": asks(httptest.NewServer, "/"), "model-stream": asks(httptest.NewServer, "/?stream"), "model-tls": asks(httptest.NewTLSServer, "/"),
		"build":      runs("CPU use", "--", "python3", "-c", "import time\nwhile True:\n  end = time.process_time() + 0.05\n  while time.process_time() < end: pass\n  time.sleep(0.05)"),
		"output":     runs("terminal output", "-t", "--", "python3", "-c", "import time\nwhile True: print('.'); time.sleep(0.5)"),
		"keep-awake": runs("a --keep-awake process: job", "--keep-awake", "--", "sleep", "100"),
		"exec":       execs(), "exec-input": execs("-i"), "exec-terminal": execs("-it"),
		"foreground": func(w *world, name string) {
			Equal(w, w.talkTo(w.command("run", name, "--name", "job", "--", "sh", "-c", "echo begun; sleep 100")).hear(), "begun")
			w.staysAwake(name, "the end of job")
		},
	})
}

func (w *world) dozesAtItsPrompt(name string, shell dialogue) {
	for i := range 2 {
		w.dozes(name, api.Hibernated)
		for shell.say(fmt.Sprintf("echo $((%d + 40))", i)); !strings.HasSuffix(shell.hear(), fmt.Sprint(i+40)); {
		}
	}
}

func TestIdlenessIsNoWork(t *testing.T) {
	prompt := func(args ...string) func(*world, string) {
		return func(w *world, name string) {
			w.dozesAtItsPrompt(name, w.talkTo(w.command(append([]string{"exec", name}, args...)...)))
		}
	}
	sshWorld(t).each(map[string]func(*world, string){
		"bash": prompt("-it", "bash"), "dash": prompt("-it", "dash"), "piped": prompt("-i", "bash"),
		"ssh": func(w *world, name string) {
			w.dozesAtItsPrompt(name, w.talkTo(w.openSSH("exec ssh -F config -tt -o ServerAliveInterval=1 "+name+".lull")))
		},
		"attached": func(w *world, name string) {
			term := w.onTerminal("attach", name)
			term.shows("#")
			w.dozes(name, api.Hibernated)
			term.press("echo $((6 * 7))\r")
			term.shows("42")
		},
		"served": func(w *world, name string) {
			w.lull("run", name, "-d", "--", "python3", "-m", "http.server", "--bind", "127.0.0.1", "8000")
			url := fmt.Sprint("http://127.0.0.1:", decode[api.Port](w, "port", "add", name, "8000").HostPort)
			get := func() bool {
				res, err := http.Get(url)
				return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
			}
			w.eventually("it serves", get)
			for range 10 {
				time.Sleep(500 * time.Millisecond)
				Equal(w, get(), true)
			}
			Equal(w, w.transitions(name, api.ReasonIdleTimeout), 0)
			w.dozes(name, api.Hibernated)
			Equal(w, get(), true)
		},
		"polled": func(w *world, name string) {
			w.lull("up", name, "-d")
			w.lull("run", name, "-d", "--name", "chatty", "--", "python3", "-uc", "import time\nwhile True: print('.'); time.sleep(1)")
			intact := w.startMarker(name)
			w.lull("cp", name+":/etc/passwd", "copied")
			Must(w.api.Run(w.ctx, name, "true"))
			looks := strings.Split("ls,inspect %s,history %s,sessions %s,screen %s,console %s,ps %s,logs %s chatty,net log %s,port ls %s,host status,conversation %s,usage %s,metrics", ",")
			for i, deadline := 0, time.Now().Add(patient(30*time.Second)); w.inspect(name).State != api.Hibernated; i++ {
				if w.lull(words(strings.ReplaceAll(looks[i%len(looks)], "%s", name))...); time.Now().After(deadline) {
					w.Fatalf("it did not doze: %+v", w.inspect(name).Liveness)
				}
			}
			intact()
		},
		"pinged": func(w *world, name string) {
			listener := Must(net.Listen("tcp", "127.0.0.1:0"))
			defer func() { _ = listener.Close() }()
			port := listener.Addr().(*net.TCPAddr).Port
			w.lull("net", "allow", name, fmt.Sprint(api.HostName, ":", port))
			var conns []net.Conn
			for range 2 {
				w.lull("run", name, "-d", "--", "bash", "-c", fmt.Sprintf("cat </dev/tcp/%s/%d >>/heard", api.HostName, port))
				conn := Must(listener.Accept())
				conns = append(conns, conn)
				w.Cleanup(func() { _ = conn.Close() })
			}
			w.dozes(name, api.Hibernated)
			Must(io.WriteString(conns[0], "ping"))
			Equal(w, w.try("wait", name, "--state", "running", "--timeout", "1s").code, 1)
			Must(conns[1].Write(make([]byte, 1000)))
			w.eventually("news wakes it", func() bool { return w.transitions(name, api.ReasonTraffic) == 2 })
			w.sh(name, "until [ $(wc -c </heard) = 1004 ]; do sleep 0.1; done")
		},
	})
}

// Each request is sent as the timer runs out, or as the doze begins.
func TestRequestsThatRaceTheTimerRunOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var all sync.WaitGroup
	const rounds = 8
	for i := range 4 {
		name := fmt.Sprint("s", i)
		w.lull("create", name, "--idle", "1s", "--workspace", name)
		all.Go(func() {
			for round := range rounds {
				if _, err := w.api.Run(w.ctx, name, "sh", "-c", fmt.Sprintf("echo %d >>/workspace/log; echo %[1]d >>/log; mv /log /tmp/log; cp /tmp/log /log", round)); err != nil {
					t.Error(err)
				}
				if round%2 == 0 {
					time.Sleep(time.Duration(985+3*(round+i)) * time.Millisecond)
				} else {
					Must(w.api.Wait(w.ctx, name, api.Hibernating, api.Hibernated))
				}
			}
		})
	}
	all.Wait()
	for i := range 4 {
		name := fmt.Sprint("s", i)
		w.dozes(name, api.Hibernated)
		const want = "0\n1\n2\n3\n4\n5\n6\n7\n"
		Equal(t, w.sh(name, "cat /log /tmp/log")+"\n"+string(Must(os.ReadFile(w.dir+"/"+name+"/log"))), want+want+want)
	}
}

func TestIdleModesAndAutoWake(t *testing.T) {
	w := newWorld(t)
	w.refused(2, words("create a --idle 10ms"), "under 1s")
	w.refused(2, words("config set idle.mode nap"), "hibernate, sleep, pause")
	w.lull("create", "a", "--idle", "never", "--start")
	w.lull("config", "set", "idle.hibernate_after", "1s")
	w.lull("config", "set", "idle.mode", "Pause")
	Equal(t, w.inspect("a").DozesAt.IsZero(), true)
	Contains(t, w.lull("set", "a", "--idle", "default"), "idle default: applies now")
	w.dozes("a", api.Paused)
	// The user's word makes it their pause, which traffic does not undo.
	w.lull("pause", "a")
	conn := Must(net.Dial("tcp", fmt.Sprint("127.0.0.1:", decode[api.Port](w, "port", "add", "a", "8000").HostPort)))
	Equal(t, w.try(words("wait a --state running --timeout 500ms")...).code, 1)
	OK(t, conn.Close())
	w.lull("config", "set", "idle.mode", "sleep")
	w.sh("a", "true")
	w.dozes("a", api.Asleep)

	w.lull("config", "set", "idle.auto_wake", "off")
	w.refused(125, words("exec a true"), "idle.auto_wake is off", "lull wake a")
	w.refused(1, words("files a"), "idle.auto_wake is off")
	w.lull("set", "a", "--idle", "never")
	w.lull("wake", "a")
	w.sh("a", "true")
}

func TestLongIdlenessEndsInACleanStop(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const polite = "trap 'echo finished >/bye; exit' TERM; sleep 1000 & wait"
	for name, idle := range map[string]string{"dozing": "1s", "running": "never"} {
		w.lull("create", name, "--idle", idle, "--shutdown-after", "5s")
		w.lull("run", name, "-d", "--", "sh", "-c", polite)
	}
	for _, name := range words("dozing running") {
		w.lull("wait", name, "--state", "stopped")
		w.is(name, api.Stopped, api.ReasonIdleShutdown)
		w.lull("set", name, "--shutdown-after", "default", "--idle", "never")
		Equal(t, w.sh(name, "cat /bye"), "finished")
	}
	Equal(t, w.transitions("dozing", api.ReasonIdleTimeout), 2)

	// Its time runs out while there is no host.
	w.lull("set", "dozing", "--shutdown-after", "2s")
	w.lull("host", "stop")
	time.Sleep(time.Until(w.inspect("dozing").ShutdownAt))
	w.is("dozing", api.Hibernated, api.ReasonHostStop)
	w.lull("wait", "dozing", "--state", "stopped")
	w.is("running", api.Hibernated, api.ReasonHostStop)
}

func TestWakingAtASetTime(t *testing.T) {
	w := newWorld(t, "LULL_HOST_IDLE=300ms")
	w.lull("create", "a")
	intact := w.startMarker("a")
	w.lull("hibernate", "a")
	w.refused(2, words("wake a --at soon"), "not a time")
	w.refused(2, words("wake a --at 2020-01-01T10:00"), "has passed")
	w.lull("wake", "a", "--at", "1s")
	w.lull("wake", "a", "--at", "never")
	w.eventually("the host exits", func() bool { return !w.host().Running })

	at := decode[api.Sandbox](w, "wake", "a", "--at", "2s").WakeAt
	w.eventually("it wakes", func() bool { s := w.inspect("a"); return s.State == api.Running && s.WakeAt.IsZero() })
	w.is("a", api.Running, api.ReasonWakeTime)
	Equal(t, w.inspect("a").ChangedAt.After(at), true)

	// A time that passes while there is no host is kept for the next.
	w.lull("hibernate", "a")
	at = decode[api.Sandbox](w, "wake", "a", "--at", "1s").WakeAt
	w.kill(w.host().PID)
	time.Sleep(time.Until(at))
	w.lull("wait", "a", "--state", "running")
	intact()
}
