package guest

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
	"lull/internal/quiet"
)

// maxBuffered is the most that a pipe or a terminal can hold.
const maxBuffered = 1 << 20

// stdio is a command's standard input, output and error: pipes, or one terminal.
type stdio struct {
	child    [3]int
	input    *os.File // nil if the command gets no input
	outputs  []output
	terminal bool
	noHangUp bool
	// fed says that more input may come.
	fed atomic.Bool
	// drained is done when all that was written before the command exited has been
	// passed on.
	drained sync.WaitGroup
}

// output is PID 1's end of something that a command writes to.
type output struct {
	file *os.File
	kind link.Kind
}

func newStdio(cmd *link.Command, uid int, joined bool) (*stdio, error) {
	s := &stdio{child: [3]int{-1, -1, -1}, terminal: cmd.Terminal != nil, noHangUp: cmd.NoHangUp && cmd.Terminal == nil}
	var err error
	if s.terminal {
		if err = s.openTerminal(*cmd.Terminal); err == nil {
			err = setModes(s.child[0], cmd.Modes)
		}
	} else {
		err = s.openPipes(cmd.Stdin, joined)
	}
	if err != nil {
		s.closeChildEnds()
		s.close()
		return nil, err
	}
	// A user can open /dev/stdout and the like only if they own what it leads to.
	for i, fd := range s.child {
		if uid != 0 && (i > 0 || s.input != nil) {
			_ = unix.Fchown(fd, uid, -1)
		}
	}
	return s, nil
}

func (s *stdio) openPipes(stdin, joined bool) (err error) {
	if stdin {
		s.input, s.child[0], err = pipe(1)
	} else {
		s.child[0], err = openNull()
	}
	for i, kind := range []link.Kind{link.KindStdout, link.KindStderr} {
		var file *os.File
		if joined && kind == link.KindStderr {
			s.child[2] = s.child[1]
		} else if err == nil {
			file, s.child[i+1], err = pipe(0)
			s.outputs = append(s.outputs, output{file, kind})
		}
	}
	return err
}

// pipe returns the end that PID 1 keeps (0 to read, 1 to write) and the other.
func pipe(ours int) (*os.File, int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, -1, err
	}
	_, err := unix.FcntlInt(uintptr(ends[ours]), unix.F_SETFL, unix.O_NONBLOCK)
	return os.NewFile(uintptr(ends[ours]), "pipe"), ends[1-ours], err
}

func (s *stdio) openTerminal(size link.Size) error {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	s.input = os.NewFile(uintptr(fd), "terminal")
	s.outputs = []output{{s.input, link.KindStdout}}
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err != nil {
		return err
	}
	s.resize(size)
	peer, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	s.child = [3]int{peer, peer, peer}
	return err
}

func (s *stdio) resize(size link.Size) {
	if !s.terminal {
		return
	}
	if raw, err := s.input.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
		})
	}
}

func (s *stdio) closeChildEnds() { closeFDs(slices.Compact(s.child[:])...) }

func closeFDs(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}

// close is for a command that never started, or that nobody hears any more.
func (s *stdio) close() {
	_ = s.input.Close()
	for _, out := range s.outputs {
		_ = out.file.Close()
	}
}

// finish is called once the command has exited, and returns when its output is drained.
func (s *stdio) finish() {
	if !s.terminal {
		_ = s.input.Close()
	}
	for _, out := range s.outputs {
		_ = out.file.SetReadDeadline(time.Unix(1, 0))
	}
	s.drained.Wait()
}

// feed copies the stream's input to the command. Input that the command will not
// take is dropped, so that the sender never waits on it.
func (s *stdio) feed(st *link.Stream) {
	s.fed.Store(true)
	defer s.fed.Store(false)
	for {
		m, err := st.Recv()
		if err != nil || m.Kind == link.KindStdinEnd {
			break
		}
		_ = quiet.Write(s.input, m.Data)
	}
	if !s.terminal {
		_ = s.input.Close()
	}
}

var buffers = sync.Pool{New: func() any { return new([link.MaxMessage]byte) }}

// pump starts passing the command's output to sink. Processes that the command left
// behind may write on after finish. That goes to sink too if lasting, and is
// otherwise read and dropped, so that they neither block nor die.
func (s *stdio) pump(sink func(link.Kind, []byte), lasting bool) {
	for _, out := range s.outputs {
		s.drained.Add(1)
		go func() {
			defer func() { _ = out.file.Close() }()
			buf := buffers.Get().(*[link.MaxMessage]byte)
			defer buffers.Put(buf)
			open := errors.Is(out.copy(sink, buf[:]), os.ErrDeadlineExceeded)
			if open {
				out.drain(sink, buf[:])
			}
			s.drained.Done()
			late := sink
			if !lasting {
				late = func(link.Kind, []byte) {}
			}
			if open && out.file.SetReadDeadline(time.Time{}) == nil {
				_ = out.copy(late, buf[:])
			}
		}()
	}
}

func (o output) copy(sink func(link.Kind, []byte), buf []byte) error {
	// Every so often a read does wake the monitor, or a flood would have PID 1 to itself.
	const quietReads = 8
	for reads, n := 0, 0; ; reads++ {
		read := func(f *os.File, p []byte) (int, error) { return quiet.Read(f, p) }
		if n > len(buf)/16 || reads%quietReads == quietReads-1 {
			read = (*os.File).Read
		}
		var err error
		n, err = read(o.file, buf)
		if n > 0 {
			sink(o.kind, buf[:n])
		}
		if err != nil {
			return err
		}
		// What has been read goes on its way before the read that finds nothing.
		runtime.Gosched()
	}
}

// drain copies what is there to be read, and waits for no more.
func (o output) drain(sink func(link.Kind, []byte), buf []byte) {
	raw, err := o.file.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for left := maxBuffered; left > 0; {
			n, err := unix.Read(int(fd), buf)
			if errors.Is(err, unix.EINTR) {
				continue
			}
			if n <= 0 {
				return
			}
			sink(o.kind, buf[:n])
			left -= n
		}
	})
}
