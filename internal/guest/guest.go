// Package guest is a sandbox's PID 1. It starts every command, reaps orphans and
// answers the host over the link. It needs nothing from the image.
package guest

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// The engine gives PID 1 the link as its standard input, and the console as its
// standard output and error.
const (
	linkFD    = 0
	consoleFD = 1
)

const umask = 0o022

type guest struct {
	children  *reaper
	processes *processTable
	// execs is read-locked by each exec and attach until it has sent its reply.
	execs sync.RWMutex

	mu    sync.Mutex
	id    string
	env   []string
	tasks *taskGroup
	main  *mainCommand
}

// Run serves the link, and returns only if the link fails. An agent's hooks run it too: see link.Teller.
func Run() error {
	if os.Getpid() != 1 && len(os.Args) > 1 && os.Args[1] == link.TellCommand {
		return tell(os.Args[2:])
	} else if os.Getpid() != 1 {
		return errors.New("this program runs only as PID 1 of a sandbox")
	}
	// These would end PID 1, and the sandbox with it. They are caught rather than
	// ignored, because commands would inherit that.
	go signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT,
		unix.SIGPIPE, unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSYS, unix.SIGSTKFLT)
	// A thread that blocks in a system call keeps Go's monitor busy, which under
	// gVisor slows every command. So PID 1 waits only in the runtime's poller.
	if err := unix.SetNonblock(linkFD, true); err != nil {
		return err
	}
	unix.Umask(umask)
	makeUsualFolders()
	conn, err := link.OverSocket(os.NewFile(linkFD, "link"))
	if err != nil {
		return err
	}
	g := &guest{children: newReaper(), processes: newProcessTable()}
	return link.Serve(conn, g.serve)
}

func (g *guest) serve(st *link.Stream) {
	defer st.Close()
	var reply link.Reply
	req, err := st.RecvRequest()
	switch {
	case err != nil:
	case req.Setup != nil:
		if reply.Version, reply.WantsTrust = link.Version, trust.wanted(req.Setup.Fittings); !reply.WantsTrust {
			err = g.setup(req.Setup, st.Input())
		}
	case req.Exec != nil:
		g.execs.RLock()
		defer g.execs.RUnlock()
		reply.Exit, err = g.exec(st, req.Exec)
	case req.WaitMain != nil:
		reply.Exit, err = g.waitMain(st)
	case req.Shutdown != nil:
		err = g.shutdown(st, req.Shutdown)
	case req.Youngest != nil:
		reply.Age = youngest()
	case req.Pulse != nil:
		reply.Pulse = takePulse()
	case req.Spawn != nil:
		err = g.spawn(req.Spawn)
	case req.Kill != nil:
		g.processes.kill(req.Kill)
	case req.Attach != nil:
		g.execs.RLock()
		defer g.execs.RUnlock()
		reply.Exit, err = g.processes.attach(st, req.Attach)
	case req.Follow != nil:
		g.processes.follow(st, req.Follow)
	case req.Converse != nil:
		g.processes.converse(st, req.Converse)
	case req.Files != nil:
		err = serveFiles(st, req.Files, &reply)
	case req.Dial != nil:
		err = g.dial(st, req.Dial)
	case req.Connections != nil:
		err = sendConnections(st)
	case req.Listen != nil:
		err = listen(st, req.Listen)
	case req.Accept != nil:
		err = accept(st, req.Accept)
	case req.Visit != nil:
		err = visit(st, req.Visit)
	case req.Login != nil:
		g.execs.RLock()
		defer g.execs.RUnlock()
		reply.Exit, err = g.login(st, req.Login)
	default:
		err = errors.New("this sandbox started under an older Lull and does not know the request; restart it")
	}
	if err != nil {
		errno, _ := errors.AsType[unix.Errno](err)
		reply.Error, reply.Errno = err.Error(), int(errno)
	}
	// The host may be gone, and then nobody is waiting for the reply.
	_ = st.SendReply(reply)
}

func (g *guest) shutdown(st *link.Stream, s *link.Shutdown) error {
	if err := g.children.endAll(s.Grace, s.Patience, st.Done()); err != nil {
		return err
	}
	// Callers should hear how their commands ended, unless they have stopped reading.
	told := make(chan struct{})
	go func() {
		g.processes.stopAll()
		g.execs.Lock()
		defer g.execs.Unlock()
		close(told)
	}()
	select {
	case <-told:
	case <-time.After(time.Second):
	}
	return nil
}
