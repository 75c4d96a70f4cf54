package screen

import (
	"bytes"
	"encoding/base64"
	"strings"
)

// Signal is a program's word about itself, which is for its terminal and not for the screen.
type Signal struct {
	State SignalState
	// App and Text are as the program gave them, and may be empty.
	App, Text string
}

// SignalState says what a Signal tells.
type SignalState string

// The states of the program status protocol (OSC 7501), and two older ways to call for attention.
const (
	Idle    SignalState = "idle"
	Working SignalState = "working"
	Blocked SignalState = "blocked"
	Done    SignalState = "done"
	Failed  SignalState = "error"
	Cleared SignalState = "clear"

	Notified SignalState = "notified" // OSC 9 or 777
	Rang     SignalState = "rang"
)

// maxSignals bounds what one call of Feed keeps. The last place has the newest.
const maxSignals = 16

// Signals returns those of the last call of Feed. They are valid until the next.
func (t *Terminal) Signals() []Signal { return t.signals }

// TakesPastes reports whether the program has asked for pastes to be bracketed.
func (t *Terminal) TakesPastes() bool { return t.modes.on&bracketedPaste != 0 }

func (t *Terminal) signal(s Signal) {
	if n := len(t.signals); n == 0 || t.signals[n-1] != s && (s.State != Rang || n < maxSignals) {
		t.signals = append(t.signals[:min(n, maxSignals-1)], s)
	}
}

// programStatus takes the data of an OSC 7501: a query, or pairs of key=value between colons.
func (t *Terminal) programStatus(data []byte, end string) {
	if bytes.HasPrefix(data, []byte("?")) {
		t.reply("\x1b]7501;?" + end)
		return
	}
	var s Signal
	var kind string
	for pair := range strings.SplitSeq(string(data), ":") {
		switch key, value, _ := strings.Cut(pair, "="); key {
		case "state":
			s.State = SignalState(value)
		case "app":
			s.App = value
		case "kind":
			kind = value
		case "msg":
			text, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "="))
			s.Text = string(text)
		case "id":
			// It is about one of the program's tasks, and not the program.
			return
		}
	}
	if s.Text == "" && s.State == Blocked {
		s.Text = kind
	}
	switch s.State {
	case Idle, Working, Blocked, Done, Failed, Cleared:
		t.signal(s)
	}
}

// notify takes the data of an OSC 9 or 777.
func (t *Terminal) notify(command int, data []byte) {
	first, rest := cutField(data)
	// An OSC 9 that begins with a number is one of ConEmu's commands, such as progress.
	if command == 9 && len(data) > 0 && decimal(first) < 0 {
		t.signal(Signal{State: Notified, Text: string(data)})
	} else if command == 777 && string(first) == "notify" {
		t.signal(Signal{State: Notified, Text: strings.Replace(strings.TrimSuffix(string(rest), ";"), ";", ": ", 1)})
	}
}
