package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
)

// OpenerName is the command that opens a link in the host's browser. It is this
// program under another name, and asks PID 1, which asks the host.
const OpenerName = "xdg-open"

const (
	openerSocket = "@lull-open"
	maxLink      = 16 << 10
	openPatience = 10 * time.Second
)

// Open is the opener's main function.
func Open(args []string) error {
	if len(args) != 1 || len(args[0]) >= maxLink || strings.Contains(args[0], "\n") {
		return errors.New("give one http or https link")
	}
	conn, err := callOn(openerSocket)
	if err != nil {
		return err
	}
	if _, err := conn.WriteString(args[0] + "\n"); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if err != nil || string(answer) != "\n" {
		return fmt.Errorf("%s was not opened: %s", args[0], strings.TrimSpace(string(answer)))
	}
	// On a terminal the host says so, and a line here would spoil a program's screen.
	if _, err := unix.IoctlGetTermios(2, unix.TCGETS); err != nil {
		fmt.Fprintln(os.Stderr, "lull: opened in the host's browser:", args[0])
	}
	return nil
}

// callOn connects to one of PID 1's sockets.
func callOn(name string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		err = unix.Connect(fd, &unix.SockaddrUnix{Name: name})
	}
	return os.NewFile(uintptr(fd), name), err
}

// listenAs returns nil if it fails, and callers then cannot connect.
func listenAs(name string) *os.File {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil || unix.Bind(fd, &unix.SockaddrUnix{Name: name}) != nil || unix.Listen(fd, 16) != nil {
		closeFDs(fd)
		return nil
	}
	return os.NewFile(uintptr(fd), name)
}

// serveOpener answers one caller at a time, with a line that is empty on success.
func (t *processTable) serveOpener(listener *os.File) {
	for {
		conn, err := nextCaller(listener)
		if err != nil {
			return
		}
		_ = conn.SetDeadline(time.Now().Add(2 * openPatience))
		if url, err := bufio.NewReader(io.LimitReader(conn, maxLink)).ReadString('\n'); err == nil {
			_, _ = conn.WriteString(t.askToOpen(strings.TrimSuffix(url, "\n")) + "\n")
		}
		_ = conn.Close()
	}
}

// askToOpen returns the host's refusal, or nothing.
func (t *processTable) askToOpen(url string) string {
	const noHost = "no Lull host is running"
	answer := make(chan string, 1)
	t.mu.Lock()
	f := t.follower
	if f == nil {
		t.mu.Unlock()
		return noHost
	}
	f.lastSerial++
	serial := f.lastSerial
	f.opens[serial], f.unsent = answer, []link.Open{{Serial: serial, URL: url}}
	t.news()
	t.mu.Unlock()
	select {
	case refusal := <-answer:
		return refusal
	case <-f.stream.Done():
	case <-time.After(openPatience):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(f.opens, serial)
	return noHost
}
