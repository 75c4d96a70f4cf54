package guest

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// atPrompt reports whether a command only waits for its caller's input. No kernel says that
// outright, so where the signs are unclear it is taken to be at work.
func (f *inFlight) atPrompt() bool {
	switch {
	case !f.io.fed.Load():
		return false
	case f.io.terminal:
		return f.prompted.Load() || f.io.takesKeys()
	}
	return f.serves || (f.prompted.Load() || readsScript(f.pid)) && !hasChildren(f.pid)
}

// takesKeys reports whether the terminal's program reads keys one by one, as a line editor does
// only while it waits for a line.
func (s *stdio) takesKeys() (raw bool) {
	if conn, err := s.input.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			modes, err := unix.IoctlGetTermios(int(fd), unix.TCGETS)
			raw = err == nil && modes.Lflag&unix.ICANON == 0
		})
	}
	return raw
}

func endsInPrompt(output []byte) bool {
	return len(output) >= 2 && output[len(output)-1] == ' ' && bytes.ContainsAny(output[len(output)-2:][:1], "$#>%?")
}

// readsScript reports whether a process is a shell that takes its commands from its input.
func readsScript(pid int) bool {
	line, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline"))
	argv := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh", "fish"}, path.Base(argv[0])) &&
		!slices.ContainsFunc(argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
}

func hasChildren(pid int) bool {
	children, err := os.ReadFile(fmt.Sprint("/proc/", pid, "/task/", pid, "/children"))
	return err != nil || len(children) > 0
}
