package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"lull/internal/units"
)

// none fills an empty cell.
const none = "-"

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func printJSON(v any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// answer prints v as JSON if that was asked for, and otherwise the text.
func (a *app) answer(v any, format string, args ...any) error {
	if a.json {
		return printJSON(v)
	}
	_, err := fmt.Println(plain(fmt.Sprintf(format, args...)))
	return err
}

// answerTable prints items as JSON if that was asked for, and otherwise a row for each.
func answerTable[T any](a *app, items []T, header string, row func(T) []string) error {
	if a.json {
		return printJSON(items)
	}
	// The table is written a cell at a time.
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, header)
	oneCell := strings.NewReplacer("\t", " ", "\n", " ")
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = oneCell.Replace(plain(cell))
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return errors.Join(w.Flush(), out.Flush())
}

// note tells the user something beside the answer.
func note(format string, args ...any) { fmt.Fprintln(os.Stderr, plain(fmt.Sprintf(format, args...))) }

// agrees asks a question on the terminal. Enter gives the usual answer, and the end of input is no.
func agrees(question string, usual bool) bool {
	fmt.Fprint(os.Stderr, plain(question), map[bool]string{true: " [Y/n] ", false: " [y/N] "}[usual])
	reply, err := bufio.NewReader(os.Stdin).ReadString('\n')
	if err != nil {
		fmt.Fprintln(os.Stderr)
	}
	reply = strings.ToLower(strings.TrimSpace(reply))
	return err == nil && (reply == "y" || reply == "yes" || reply == "" && usual)
}

// plain makes text that a guest may have chosen safe for a terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

// plainWriter applies plain to a stream.
type plainWriter struct {
	io.Writer
	held []byte // the start of a character, or of a CRLF
}

func (w *plainWriter) Write(p []byte) (int, error) {
	data := append(w.held, p...)
	whole := len(data)
	for i := max(0, whole-utf8.UTFMax+1); i < len(data); i++ {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) || data[i] == '\r' && i == len(data)-1 {
			whole = i
			break
		}
	}
	_, err := io.WriteString(w.Writer, plain(string(data[:whole])))
	w.held = append([]byte(nil), data[whole:]...)
	return len(p), err
}

func formatSize(bytes int64) string {
	if bytes == 0 {
		return none
	}
	return units.FormatBytes(bytes)
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return none
	}
	return t.Local().Format("2006-01-02 15:04:05")
}

func formatElapsed(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func formatMilliseconds(ms float64) string {
	return formatElapsed(time.Duration(ms * float64(time.Millisecond)))
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
