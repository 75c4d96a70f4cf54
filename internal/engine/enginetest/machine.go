package enginetest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"lull/internal/engine"
	"lull/internal/link"
	"lull/internal/testkit"
)

// sees checks what nproc and free say. A kernel may count some memory of its own beside the limit.
func (s *Sandbox) sees(cpus, memoryMiB int) {
	s.Helper()
	testkit.Equal(s, s.Sh("nproc"), strconv.Itoa(cpus))
	if total := testkit.Must(strconv.Atoi(s.Sh(`free -m | awk '/^Mem/ {print $2}'`))); total < memoryMiB || total > memoryMiB+70 {
		s.Fatalf("free shows %d MiB of %d", total, memoryMiB)
	}
}

var machineCases = map[string]func(*Sandbox){
	"the guest sees its limits and two network cards": func(s *Sandbox) {
		s.Spec.CPUs, s.Spec.MemoryMiB = 1, 300
		s.Boot()
		testkit.Equal(s, s.Sh(`hostname; awk -F: 'NR > 2 {print $1}' /proc/net/dev | xargs`), "tested\nlo eth0")
		s.sees(1, 300)
		if held := s.Engine.MemoryHeld(s.ctx, s.Spec.ID); held < 1<<20 || held > 160<<20 {
			s.Fatalf("an idle machine holds %d bytes", held)
		}
	},
	"too many processes fail to start, and the machine lives": func(s *Sandbox) {
		s.Spec.MaxTasks = 24
		s.Boot()
		p := s.python("kids = []")
		p.expect("[kids.append(os.fork() or os._exit(time.sleep(600) or 0)) for _ in range(40)]", "EAGAIN")
		p.expect("len(kids)", "23")
		p.expect("for kid in kids: os.kill(kid, 9); os.waitpid(kid, 0)", "None")
		testkit.Equal(s, s.Sh("echo alive"), "alive")
	},
	"PID 1 reaps orphans and outlives signals": func(s *Sandbox) {
		s.Boot()
		s.Sh(`for signal in $(seq 64); do kill -$signal 1 2>/dev/null || true; done`)
		s.Sh(`(true & true &) | cat; for _ in $(seq 100); do ps -eo stat= | grep -q Z || exit 0; sleep 0.05; done; exit 1`)
	},
	"a frozen guest does not run": func(s *Sandbox) {
		s.Boot()
		counter := s.start("python3", "-c", "import time\nlast = time.time()\nprint(flush=True)\nwhile (now := time.time()) - last < 0.3: last = now")
		counter.receive()
		s.ok(errors.Join(s.Machine.Freeze(s.ctx), s.Machine.Freeze(s.ctx)))
		time.Sleep(400 * time.Millisecond)
		s.ok(s.Machine.Thaw(s.ctx))
		// It ends only on finding a gap in its time.
		counter.wait()
	},
	"a wake keeps pids and memory": func(s *Sandbox) {
		s.Boot()
		p := s.python("import zlib; data = os.urandom(200 << 20)")
		const identity = "os.getpid(), zlib.crc32(data)"
		before := p.ask(identity)
		for i := range 4 {
			s.Hibernate()
			s.facts(false, true)
			s.Wake()
			s.facts(true, false)
			// Every other save comes while pages are still loading.
			if i%2 == 1 {
				testkit.Equal(s, p.ask(identity), before)
			}
		}
	},
	"saved memory stands until a thaw, and not after": func(s *Sandbox) {
		s.Boot()
		p := s.python("kept = 7")
		s.save()
		s.facts(true, true)
		s.ok(s.Machine.Thaw(s.ctx))
		s.facts(true, false)
		s.Hibernate()
		s.ok(s.Launch(s.Engine.Restore))
		s.Kill()
		s.facts(false, true)
		s.Wake()
		p.expect("kept", "7")
		s.Kill()
		if s.Launch(s.Engine.Restore) == nil {
			s.Fatal("a retired image was restored")
		}
	},
	"a wake keeps the saved limits": func(s *Sandbox) {
		s.Boot()
		s.Hibernate()
		s.Spec.CPUs, s.Spec.MemoryMiB, s.Spec.Hostname = 1, 100, "renamed"
		s.Wake()
		testkit.Equal(s, s.Sh(`hostname; getent hosts renamed | wc -l`), "renamed\n1")
		s.sees(2, 512)
	},
	"a stream loses and repeats nothing across wakes": func(s *Sandbox) {
		s.Boot()
		const lines = 600_000
		seq := s.start("seq", strconv.Itoa(lines))
		for next := 0; seq.exit == nil; {
			if seq.receive(); seq.output.Len() > next {
				next += 400_000
				s.Hibernate()
				s.Wake()
			}
		}
		var want strings.Builder
		for i := 1; i <= lines; i++ {
			fmt.Fprintln(&want, i)
		}
		testkit.Equal(s, seq.output.String(), want.String())
	},
	"the first time read after a wake is right": func(s *Sandbox) {
		s.Boot()
		watcher := s.start("python3", "-c", "import time\nnow = time.time()\nprint(flush=True)\nwhile -1 < (later := time.time()) - now < 2: now = later\nprint(later)")
		watcher.receive()
		s.Hibernate()
		time.Sleep(2500 * time.Millisecond)
		before := time.Now()
		s.Wake()
		first := time.UnixMilli(int64(testkit.Must(strconv.ParseFloat(watcher.wait(), 64)) * 1000))
		if first.Before(before.Add(-100*time.Millisecond)) || first.After(time.Now().Add(100*time.Millisecond)) {
			s.Fatalf("the guest first read %v in a wake that began at %v", first, before)
		}
	},
	"a wake keeps terminals, sockets and files that have no name": func(s *Sandbox) {
		s.Boot()
		p := s.python(
			"os.makedirs('/tmp/gone'); os.chdir('/tmp/gone')",
			"f = open('file', 'w+'); f.write('text'); f.flush(); os.unlink('file')",
			"os.mkfifo('pipe'); pipe = os.open('pipe', os.O_RDWR); os.unlink('pipe')",
			"unix = socket.socket(socket.AF_UNIX); unix.bind('sock'); unix.listen(); u = socket.socket(socket.AF_UNIX); u.connect('sock'); v = unix.accept()[0]; os.unlink('sock')",
			"os.rmdir('/tmp/gone')",
			"server = socket.create_server(('127.0.0.1', 0)); a = socket.create_connection(server.getsockname()); b = server.accept()[0]",
			"master, terminal = os.openpty()",
		)
		for range 3 {
			p.ask("os.write(pipe, b'p'), u.send(b'u'), a.send(b't'), os.write(terminal, b'y')")
			s.Hibernate()
			s.Wake()
			p.expect("os.pread(f.fileno(), 9, 0), os.read(pipe, 9), v.recv(9), b.recv(9), os.read(master, 9)", "(b'text', b'p', b'u', b't', b'y')")
		}
		p.expect("os.close(pipe); f.close(); os.chdir('/')", "None")
		testkit.Equal(s, s.Sh("ls -A /tmp"), "")
	},
	"a save that cannot be made leaves the machine whole": func(s *Sandbox) {
		s.Boot()
		p := s.python("f = open('/tmp/huge', 'w'); f.truncate(8 << 30); os.unlink('/tmp/huge')")
		s.ok(s.Machine.Freeze(s.ctx))
		// An engine may manage this save, or refuse it, but must not die of it.
		saved := s.Machine.Save(s.ctx) == nil
		s.facts(true, saved)
		s.ok(s.Machine.Thaw(s.ctx))
		p.expect("f.close()", "None")
		s.Hibernate()
	},
	"a new host takes over a machine": func(s *Sandbox) {
		if _, err := s.Engine.Adopt(s.Spec.ID); !errors.Is(err, engine.ErrNoMachine) {
			s.Fatalf("adopting nothing gave %v", err)
		}
		s.Boot()
		pid := s.Sh("sleep 600 >/dev/null 2>&1 & echo $!")
		s.ok(s.Machine.Freeze(s.ctx))
		s.session.Close(errors.New("the host died"))
		first := s.Machine

		s.Engine, s.session = s.open(), link.New()
		s.Machine = testkit.Must(s.Engine.Adopt(s.Spec.ID))
		s.run()
		s.Sh("kill -0 " + pid)
		s.Hibernate()
		<-first.Done()
		s.Wake()
		s.Sh("kill -0 " + pid)
	},
	"a sandbox never runs twice": func(s *Sandbox) {
		s.Boot()
		first := s.Machine
		err := s.Launch(s.Engine.Boot)
		if s.Machine = first; err == nil {
			s.Fatal("it booted beside itself")
		}
		testkit.Equal(s, s.Sh("echo alive"), "alive")
	},
	"starts share no randomness or boot id": func(s *Sandbox) {
		seen := map[string]bool{}
		for range 3 {
			s.Boot()
			for value := range strings.FieldsSeq(s.Sh("cat /proc/sys/kernel/random/boot_id; head -c 16 /dev/urandom | md5sum | cut -c1-32")) {
				seen[value] = true
			}
			if now := testkit.Must(strconv.ParseInt(s.Sh("date +%s"), 10, 64)); time.Since(time.Unix(now, 0)).Abs() > 3*time.Second {
				s.Fatalf("its time is %v", time.Unix(now, 0))
			}
			s.Kill()
		}
		testkit.Equal(s, len(seen), 6)
	},
	"memory that is freed goes back to the host": func(s *Sandbox) {
		s.Boot()
		p := s.python("data = b'x' * (300 << 20)")
		held := func() int64 { return s.Engine.MemoryHeld(s.ctx, s.Spec.ID) >> 20 }
		full := held()
		if full < 300 {
			s.Fatalf("it is said to hold %d MiB", full)
		}
		for p.expect("del data", "None"); held() > full-250; time.Sleep(100 * time.Millisecond) {
			s.ok(s.ctx.Err())
		}
		s.Hibernate()
		if _, _, err := s.Engine.VerifyMemory(s.ctx, s.Spec.ID); err != nil || s.Engine.MemoryToLaunch(s.Spec.ID, true)>>20 > full-200 {
			s.Fatalf("the save holds what was freed, or is not whole: %v", err)
		}
	},
	"the console is bounded and keeps the end": func(s *Sandbox) {
		s.Boot()
		main := []string{"sh", "-c", "seq 1000000; echo last >&2; exit 3"}
		testkit.Must(s.session.Call(s.ctx, link.Request{Setup: &link.Setup{Hostname: "tested", Main: main}}))
		testkit.Equal(s, testkit.Must(s.session.Call(s.ctx, link.Request{WaitMain: &struct{}{}})).Exit.Code, 3)
		s.Kill()
		if console := s.Console(); len(console) > engine.MaxConsole || !strings.HasSuffix(console, "999999\n1000000\nlast\n") {
			s.Fatalf("a console of %d bytes ends %q", len(console), console[max(0, len(console)-40):])
		}
	},
}
