package transcript

import (
	"slices"
	"strings"
	"time"

	"lull/internal/screen"
)

// Exchange follows one message on a screen, to tell the reply from the echo and the next prompt.
type Exchange struct {
	mode   Mode
	prompt string
	// echo has the lines that the program will show again among its output.
	echo []string

	// The screen where the reply begins.
	start    screen.Cursor
	scrolled uint64
	shown    string
}

// Begin is called before text is typed.
func Begin(t *screen.Terminal, mode Mode, text string) *Exchange {
	e := &Exchange{mode: mode, prompt: t.Cursor().InLine, echo: strings.Split(text, "\n")}
	e.mark(t)
	return e
}

// Typed is called when the text has been shown, and before Enter.
func (e *Exchange) Typed(t *screen.Terminal) {
	// Lines that were not pasted have been submitted one by one, so the reply has begun.
	if e.mode != Pastes && len(e.echo) > 1 {
		return
	}
	// Nor is there an echo still to come, unless a program with a prompt is slow.
	if t.Cursor() != e.start || e.prompt == "" {
		e.echo = nil
	}
	e.mark(t)
}

func (e *Exchange) mark(t *screen.Terminal) {
	e.start, e.scrolled = t.Cursor(), t.Scrolled()
	e.shown, _ = t.TextFrom(e.scrolled)
}

// How long a program must be silent for its reply to count as over.
const (
	atItsPrompt = 200 * time.Millisecond
	ifUnsure    = 1500 * time.Millisecond
)

// Silence returns how long the program must now stay silent for its reply to be over, or false
// if it is still busy with the message. spoke is whether it has shown anything since Enter.
func (e *Exchange) Silence(t *screen.Terminal, mode Mode, spoke bool) (time.Duration, bool) {
	now := t.Cursor()
	back := now.InLine != "" && (mode != Lines || e.prompt != "" && strings.HasSuffix(now.InLine, e.prompt))
	switch {
	case spoke && back && !now.Alternate:
		return atItsPrompt, true
	case mode == Lines && !asks(now.InLine) && (e.mode != Lines || asks(e.prompt)):
		// It had a prompt, and has not come back to one.
		return 0, false
	}
	return ifUnsure, true
}

// Prompting reports whether a program seems to be waiting for input.
func Prompting(t *screen.Terminal, mode Mode) bool { return mode != Lines || asks(t.Cursor().InLine) }

// asks reports whether the text before a cursor looks like a prompt.
func asks(line string) bool {
	trimmed := strings.TrimRight(line, " ")
	return trimmed != "" && (strings.ContainsAny(Tail(trimmed, 1), ">:?$#") || trimmed != line && strings.ContainsAny(Tail(trimmed, 1), "%])"))
}

// Reply returns what is new on the screen and in the scrollback. whole is false if its start has
// left the scrollback.
func (e *Exchange) Reply(t *screen.Terminal, mode Mode) (text string, whole bool) {
	now := t.Cursor()
	text, whole = t.TextFrom(e.start.Row)
	rest, follows := strings.CutPrefix(text, strings.TrimRight(e.start.InRow, " "))
	var lines []string
	switch {
	case now.Alternate || e.start.Alternate || now.Row < e.start.Row || whole && !follows:
		lines, whole = e.redrawn(t), true
	case whole:
		lines = e.withoutEcho(splitLines(strings.TrimLeft(rest, " ")))
	default:
		lines = splitLines(text)
	}
	prompt, last := strings.TrimRight(e.prompt, " "), len(lines)-1
	if last >= 0 && !now.Alternate && strings.TrimSpace(now.InLine) != "" && strings.HasSuffix(lines[last], strings.TrimSpace(now.InLine)) {
		if output, same := strings.CutSuffix(lines[last], prompt); same && prompt != "" && (mode == Lines) == (e.mode == Lines) {
			lines[last] = output
		} else if mode != Lines && prompt != "" {
			// A line editor's new prompt. One in the mode Lines is a question, and belongs to the reply.
			lines = lines[:last]
		}
	}
	return strings.TrimRight(strings.TrimLeft(strings.Join(lines, "\n"), "\n"), " \n"), whole
}

func splitLines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

// withoutEcho drops, for each line of the message in turn, the next line that has it. The kernel
// echoes ahead of the program, whose prompts may then come before any line.
func (e *Exchange) withoutEcho(lines []string) []string {
	from := 0
	for _, typed := range e.echo {
		words := strings.Join(strings.Fields(typed), " ")
		i := slices.IndexFunc(lines[from:], func(line string) bool {
			if words == "" {
				return line == "" || asks(line) || strings.Trim(line, ".") == ""
			}
			return strings.Contains(strings.Join(strings.Fields(line), " "), words)
		})
		if i < 0 {
			break
		}
		from += i
		lines = slices.Delete(lines, from, from+1)
	}
	for i := range lines {
		for len(e.echo) > 1 && asks(e.prompt) && strings.HasPrefix(lines[i], e.prompt) {
			lines[i] = lines[i][len(e.prompt):]
		}
	}
	return lines
}

// redrawn is for a program that paints over its screen. It returns the lines that were not there before.
func (e *Exchange) redrawn(t *screen.Terminal) []string {
	before := map[string]int{}
	for _, line := range splitLines(e.shown) {
		before[line]++
	}
	text, _ := t.TextFrom(e.scrolled)
	return slices.DeleteFunc(splitLines(text), func(line string) bool {
		before[line]--
		return before[line] >= 0
	})
}
