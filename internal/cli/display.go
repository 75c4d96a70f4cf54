package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"golang.org/x/term"

	"lull/api"
	"lull/internal/screen"
	"lull/internal/units"
)

// display is the user's terminal while a guest's program has the use of it.
type display struct {
	mu    sync.Mutex
	modes screen.Modes
	// cooked is how the keyboard was before it was taken.
	cooked *term.State
}

// takeKeyboard passes every key on as it is typed.
func (d *display) takeKeyboard() {
	d.cooked, _ = term.MakeRaw(int(os.Stdin.Fd()))
}

// writer returns where the program's output for f goes.
func (d *display) writer(f *os.File) io.Writer {
	if !isTerminal(f) {
		return f
	}
	return displayWriter{d, f}
}

type displayWriter struct {
	*display
	file *os.File
}

func (w displayWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.modes.Write(p)
	return w.file.Write(p)
}

// print sends the terminal something of Lull's own.
func (d *display) print(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if isTerminal(f) {
			_, _ = f.WriteString(text)
			return
		}
	}
}

// undoModes turns off what the program left on.
func (d *display) undoModes() {
	if undo := d.modes.Undo(); len(undo) > 0 {
		d.print(string(undo))
	}
	d.modes = screen.Modes{}
}

// restore puts the terminal back as it was.
func (d *display) restore() {
	d.undoModes()
	if d.cooked != nil {
		_ = term.Restore(int(os.Stdin.Fd()), d.cooked)
	}
}

// cross does this side's part of a bridge, and returns what to tell the user.
func (d *display) cross(control api.StreamControl) string {
	if control.OpenedLink != "" {
		return "lull: the sandbox opened " + plain(control.OpenedLink)
	}
	d.print(screen.CopySequence(control.Clipboard))
	go copyToDesktop(control.Clipboard)
	return fmt.Sprintf("lull: the sandbox copied %s to your clipboard", units.FormatBytes(int64(len(control.Clipboard))))
}

// copyToDesktop is for terminals that ignore OSC 52, as GNOME's does.
func copyToDesktop(text []byte) {
	argv := []string{"wl-copy"}
	if os.Getenv("WAYLAND_DISPLAY") == "" {
		if argv = []string{"xclip", "-selection", "clipboard"}; os.Getenv("DISPLAY") == "" {
			return
		}
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = bytes.NewReader(text)
	_ = cmd.Run()
}

// terminalSize is zero if there is no terminal, and the host then picks one.
func terminalSize() api.TerminalSize {
	for _, f := range []*os.File{os.Stdout, os.Stdin, os.Stderr} {
		if cols, rows, err := term.GetSize(int(f.Fd())); err == nil {
			return api.TerminalSize{Cols: uint16(cols), Rows: uint16(rows)}
		}
	}
	return api.TerminalSize{}
}

func atTerminal() bool { return isTerminal(os.Stdin) && isTerminal(os.Stdout) }
