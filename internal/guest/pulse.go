package guest

import (
	"bytes"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// work is what a pulse reports.
var work struct {
	lastCommand, lastOutput moment
	commands                sync.Map // of *inFlight
}

// moment is a time that may not have come yet.
type moment struct{ at atomic.Int64 }

var began = time.Now()

func (m *moment) mark() { m.at.Store(int64(time.Since(began))) }

func (m *moment) age() *time.Duration {
	if at := m.at.Load(); at != 0 {
		return new(time.Since(began) - time.Duration(at))
	}
	return nil
}

func takePulse() *link.Pulse {
	p := &link.Pulse{CPU: programsCPU(), SinceCommand: work.lastCommand.age(), SinceOutput: work.lastOutput.age()}
	for key := range work.commands.Range {
		if c := key.(*inFlight); !slices.Contains(p.Commands, c.name) && !c.stream.Abandoned() && !c.atPrompt() {
			if p.Commands = append(p.Commands, c.name); len(p.Commands) == link.MaxPulseCommands {
				break
			}
		}
	}
	return p
}

// programsCPU leaves out PID 1, whose answers to looks are no work.
func programsCPU() time.Duration {
	var stat [64]byte
	var own unix.Rusage
	fd, err := unix.Open(cgroupRoot+"/cpu.stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	n, _ := unix.Read(fd, stat[:])
	_, _ = unix.Close(fd), unix.Getrusage(unix.RUSAGE_SELF, &own)
	line, _, _ := bytes.Cut(stat[:max(0, n)], []byte("\n"))
	micros, _ := strconv.ParseInt(string(bytes.TrimPrefix(line, []byte("usage_usec "))), 10, 64)
	return time.Duration(micros)*time.Microsecond - time.Duration(own.Utime.Nano()+own.Stime.Nano())
}

// outputWatch notes the output of one terminal. A lone redraw in place, as of a clock in a
// status line, is no work.
type outputWatch struct{ last moment }

const redrawGap = 10 * time.Second

func (w *outputWatch) note(data []byte) {
	if gap := w.last.age(); gap == nil || *gap < redrawGap || bytes.IndexByte(data, '\n') >= 0 {
		work.lastOutput.mark()
	}
	w.last.mark()
}

// inFlight is a command that has a caller.
type inFlight struct {
	name   string
	pid    int
	stream *link.Stream
	io     *stdio
	// serves marks one that works only while it is sent requests.
	serves bool
	output outputWatch
	// prompted says that its output ends as a prompt does.
	prompted atomic.Bool
}

// follow counts a command as in flight until land is called.
func follow(st *link.Stream, argv []string, c *child, io *stdio) (f *inFlight, land func()) {
	f = &inFlight{name: path.Base(argv[0]), pid: c.pid, stream: st, io: io, serves: slices.Equal(argv[1:], []string{SFTPCommand})}
	work.commands.Store(f, nil)
	return f, func() {
		work.lastCommand.mark()
		work.commands.Delete(f)
	}
}

func (f *inFlight) wrote(data []byte) {
	f.output.note(data)
	f.prompted.Store(endsInPrompt(data))
}
