// Package enginetest is the conformance suite that every engine must pass. It runs
// real machines on the lab image. Add a case for each bug.
package enginetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lull/internal/engine"
	"lull/internal/link"
	"lull/internal/testkit"
	"lull/internal/testkit/fixture"
)

// Layer is the name under which Prepare stores the lab image.
const Layer = "lab"

// Prepare gives an engine the layer that the suite needs.
func Prepare(e engine.Engine) error {
	path, err := fixture.LabTar()
	if err != nil {
		return err
	}
	tar, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = tar.Close() }()
	return e.AddLayer(context.Background(), Layer, tar)
}

// Run runs the suite, or only the cases that it names. Each call of open returns a new engine on
// the same prepared files, as a new host would have.
func Run(t *testing.T, open func() engine.Engine, only ...string) {
	all := map[string]func(*Sandbox){}
	for _, cases := range []map[string]func(*Sandbox){machineCases, memoryCases, diskCases, layerCases, copyCases, shareCases, gitCases, localCases, watchCases, dialCases, ethernetCases} {
		maps.Copy(all, cases)
	}
	if len(only) == 0 {
		only = slices.Collect(maps.Keys(all))
	}
	for _, name := range only {
		t.Run(name, func(t *testing.T) {
			if all[name] == nil {
				t.Fatal("there is no such case")
			}
			all[name](New(t, open))
		})
	}
}

// Sandbox is one sandbox under test. Its methods end the test on a failure.
type Sandbox struct {
	*testing.T
	Engine  engine.Engine
	Spec    engine.Spec
	Machine engine.Machine
	ctx     context.Context
	open    func() engine.Engine
	session *link.Session
	// unwatch comes before the machine is ended on purpose.
	unwatch context.CancelFunc
}

// New returns a sandbox that has a disk and no machine.
func New(t *testing.T, open func() engine.Engine) *Sandbox {
	// An emulated CPU is slow.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	s := &Sandbox{T: t, Engine: open(), ctx: ctx, open: open, unwatch: func() {}}
	s.Spec = engine.Spec{ID: "sb_" + rand.Text(), Hostname: "tested", CPUs: 2, MemoryMiB: 512, MaxTasks: 128, Step: func(string) {}}
	s.ok(s.Engine.NewDisk(ctx, s.Spec.ID, []string{Layer}))
	t.Cleanup(func() {
		defer cancel()
		if s.Machine != nil {
			s.Kill()
		}
		s.ok(s.Engine.RemoveDisk(context.Background(), s.Spec.ID))
	})
	return s
}

func (s *Sandbox) ok(err error) {
	s.Helper()
	if err != nil {
		console := s.Console()
		s.Fatalf("%v\nthe console ends:\n%s", err, console[max(0, len(console)-3000):])
	}
}

// Console returns what the latest machine wrote.
func (s *Sandbox) Console() string {
	if s.Spec.Console == nil {
		return ""
	}
	text, _ := os.ReadFile(s.Spec.Console.Name())
	return string(text)
}

// Launch gets a frozen machine from start.
func (s *Sandbox) Launch(start func(context.Context, engine.Spec) (engine.Machine, error)) (err error) {
	s.Spec.Console = testkit.Must(os.Create(filepath.Join(s.TempDir(), "console")))
	defer func() { _ = s.Spec.Console.Close() }()
	s.Machine, err = start(s.ctx, s.Spec)
	return err
}

// Boot starts the sandbox afresh.
func (s *Sandbox) Boot() {
	s.Helper()
	s.ok(s.Launch(s.Engine.Boot))
	s.session = link.New()
	s.run()
}

// Wake brings back what Hibernate saved.
func (s *Sandbox) Wake() {
	s.Helper()
	s.ok(s.Launch(s.Engine.Restore))
	s.run()
}

func (s *Sandbox) run() {
	s.Helper()
	s.ok(s.Machine.Thaw(s.ctx))
	conn, err := s.Machine.Link(s.ctx)
	s.ok(err)
	s.session.Attach(conn)
	var watched context.Context
	watched, s.unwatch = context.WithCancel(s.ctx)
	go func(session *link.Session, done <-chan struct{}) {
		if <-done; watched.Err() == nil {
			session.Close(errors.New("the machine has died"))
		}
	}(s.session, s.Machine.Done())
	setup := &link.Setup{Hostname: s.Spec.Hostname, MaxTasks: s.Spec.MaxTasks}
	if s.Spec.Workspace != "" {
		setup.Share = &link.Share{Local: s.Spec.Local}
	}
	_, err = s.session.Call(s.ctx, link.Request{Setup: setup})
	s.ok(err)
}

func (s *Sandbox) save() {
	s.Helper()
	s.ok(s.Machine.Freeze(s.ctx))
	s.ok(s.Machine.Save(s.ctx))
}

// Hibernate saves the machine and kills it.
func (s *Sandbox) Hibernate() {
	s.Helper()
	s.save()
	s.Kill()
}

// Kill ends the machine with no warning.
func (s *Sandbox) Kill() {
	s.Helper()
	s.unwatch()
	s.ok(s.Machine.Kill(context.Background()))
	s.Machine = nil
}

func (s *Sandbox) facts(alive, saved bool) {
	s.Helper()
	testkit.Equal(s, s.Engine.Facts(s.Spec.ID), engine.Facts{Alive: alive, Saved: saved})
}

// Sh runs a bash script that must succeed, and returns its output, trimmed.
func (s *Sandbox) Sh(script string) string {
	s.Helper()
	return s.start("bash", "-ec", fails+script).wait()
}

// fails is for a command that must not succeed: `set -e` overlooks one after `!`.
const fails = `fails() { if "$@" 2>/dev/null; then echo "$* succeeded"; exit 1; fi; }; `

// command is a program in the guest whose input the test writes.
type command struct {
	*Sandbox
	stream *link.Stream
	output bytes.Buffer
	exit   *link.Exit
}

func (s *Sandbox) start(argv ...string) *command {
	c := &command{Sandbox: s, stream: s.session.Open()}
	context.AfterFunc(s.ctx, c.stream.Close)
	s.ok(c.stream.SendRequest(link.Request{Exec: &link.Command{Argv: argv, Stdin: true}}))
	return c
}

func (c *command) receive() {
	c.Helper()
	m, err := c.stream.Recv()
	c.ok(err)
	if m.Kind != link.KindReply {
		c.output.Write(m.Data)
		return
	}
	reply, err := link.ParseReply(m)
	c.ok(err)
	c.exit = reply.Exit
}

func (c *command) wait() string {
	c.Helper()
	for c.exit == nil {
		c.receive()
	}
	c.stream.Close()
	if c.exit.Code != 0 {
		c.Fatalf("exit code %d: %.2000s", c.exit.Code, &c.output)
	}
	return strings.TrimSpace(c.output.String())
}

// interpreter prints the value, or the error, of each line of Python that it reads.
const interpreter = `
import errno, mmap, os, socket, sys, time
for line in sys.stdin:
    try:
        try: code = compile(line, "", "eval")
        except SyntaxError: code = compile(line, "", "exec")
        print(repr(eval(code)), flush=True)
    except OSError as e:
        print(errno.errorcode[e.errno], flush=True)
`

// python starts a program that holds whatever the test has it open.
func (s *Sandbox) python(lines ...string) *command {
	s.Helper()
	c := s.start("python3", "-c", interpreter)
	for _, line := range lines {
		c.expect(line, "None")
	}
	return c
}

func (c *command) ask(line string) string {
	c.Helper()
	c.ok(c.stream.Send(link.KindStdin, []byte(line+"\n")))
	for !bytes.HasSuffix(c.output.Bytes(), []byte("\n")) {
		if c.exit != nil {
			c.Fatalf("exit code %d at %s", c.exit.Code, line)
		}
		c.receive()
	}
	defer c.output.Reset()
	return strings.TrimSpace(c.output.String())
}

func (c *command) expect(line, want string) {
	c.Helper()
	if got := c.ask(line); got != want {
		c.Fatalf("%s gave %s, want %s", line, got, want)
	}
}
