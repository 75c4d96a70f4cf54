package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"

	"lull/api"
	"lull/internal/screen"
)

const cols, rows = 120, 40

// seat is a person's terminal: an emulated screen, and a keyboard.
type seat struct {
	keyboard io.Writer
	leave    func()

	mu      sync.Mutex
	screen  *screen.Terminal
	changed chan struct{}
}

func newSeat(keyboard io.Writer) *seat {
	return &seat{keyboard: keyboard, screen: screen.New(cols, rows), changed: make(chan struct{}, 1)}
}

// seatAt runs a program on a real pseudo-terminal.
func seatAt(env []string, argv ...string) (*seat, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), append(env, "TERM=xterm-256color", "TMUX=")...)
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: cols, Rows: rows})
	if err != nil {
		return nil, err
	}
	s := newSeat(master)
	go func() { _, _ = io.Copy(s, master) }()
	s.leave = func() { _, _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait(), master.Close() }
	return s, nil
}

func (st *store) seatThroughAPI(sandbox, session string) (*seat, error) {
	ctx, cancel := context.WithCancel(context.Background())
	stream, err := st.client.Attach(ctx, sandbox, api.AttachRequest{Session: session, Terminal: api.TerminalSize{Cols: cols, Rows: rows}})
	if err != nil {
		cancel()
		return nil, err
	}
	s := newSeat(stream)
	go func() { _, _ = stream.Wait(ctx, s, s) }()
	s.leave = cancel
	return s, nil
}

func (s *seat) Write(output []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, replies := s.screen.Feed(output); len(replies) > 0 {
		go func(replies string) { _ = s.press(replies) }(string(replies))
	}
	select {
	case s.changed <- struct{}{}:
	default:
	}
	return len(output), nil
}

func (s *seat) press(keys string) error {
	_, err := io.WriteString(s.keyboard, keys)
	return err
}

// await returns once the screen shows exactly want.
func (s *seat) await(want string) error {
	for limit := time.After(2 * time.Minute); ; {
		s.mu.Lock()
		got := s.screen.Text()
		s.mu.Unlock()
		if got == want {
			return nil
		}
		select {
		case <-s.changed:
		case <-limit:
			return fmt.Errorf("the screen shows\n%sand not\n%s", got, want)
		}
	}
}
