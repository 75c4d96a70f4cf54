package api

// ExecRequest runs a command in a sandbox.
type ExecRequest struct {
	Argv      []string          `json:"argv" minItems:"1"`
	Env       map[string]string `json:"env,omitempty"`
	User      string            `json:"user,omitempty" doc:"USER[:GROUP], by name or number. By default the image's, or else root."`
	Workdir   string            `json:"workdir,omitempty" doc:"By default the image's, or else /workspace."`
	TimeoutMS int64             `json:"timeout_ms,omitempty" doc:"Kill it and all that it started after this long."`
	NoWake    bool              `json:"no_wake,omitempty" doc:"Fail unless the sandbox is running."`
}

// RunRequest is an ExecRequest whose input and output travel whole.
type RunRequest struct {
	ExecRequest
	Stdin    string `json:"stdin,omitempty"`
	Encoding string `json:"encoding,omitempty" enum:"utf8,base64" doc:"Of stdin, stdout and stderr. utf8 by default."`
}

// Base64 is the Encoding that carries any bytes.
const Base64 = "base64"

// MaxRunOutput is how many bytes of each of stdout and stderr a RunResult keeps.
const MaxRunOutput = 8 << 20

// Exit is how a command ended.
type Exit struct {
	ExitCode int  `json:"exit_code" doc:"The program's own; 124 timed out, 126 not runnable, 127 not found, 128+N signal N."`
	Signal   int  `json:"signal,omitempty"`
	TimedOut bool `json:"timed_out,omitempty"`
}

// RunResult answers a RunRequest.
type RunResult struct {
	Exit
	Stdout          string `json:"stdout"`
	Stderr          string `json:"stderr"`
	StdoutTruncated bool   `json:"stdout_truncated,omitempty"`
	StderrTruncated bool   `json:"stderr_truncated,omitempty"`
}

// StreamRequest is the first message, in text, on an exec WebSocket.
type StreamRequest struct {
	ExecRequest
	Stdin    bool          `json:"stdin,omitempty"`
	Terminal *TerminalSize `json:"terminal,omitempty"`
	// An output that goes to a person's terminal should be guarded.
	GuardStdout bool `json:"guard_stdout,omitempty" doc:"Drop what would read the clipboard or act outside the screen."`
	GuardStderr bool `json:"guard_stderr,omitempty"`
}

// TerminalSize is in cells.
type TerminalSize struct {
	Cols uint16 `json:"cols"`
	Rows uint16 `json:"rows"`
}

// A binary message on an exec or attach WebSocket is one of these bytes, then the data.
const (
	ChannelStdin  byte = 0
	ChannelStdout byte = 1
	ChannelStderr byte = 2
)

// StdinWindow is how many stdin messages a client may send ahead of StdinTaken.
// One that sends more is made to wait, and so are its signals.
const StdinWindow = 16

// MaxStreamData is the most data in one binary message.
const MaxStreamData = 64 << 10

// StreamControl is any later text message on an exec or attach WebSocket.
type StreamControl struct {
	// From the client.
	StdinEnd bool          `json:"stdin_end,omitempty"`
	Signal   int           `json:"signal,omitempty"`
	Resize   *TerminalSize `json:"resize,omitempty"`
	Redraw   bool          `json:"redraw,omitempty"`

	// From the host. Exit or Error is its last message.
	Started    bool   `json:"started,omitempty"`
	Session    string `json:"session,omitempty" doc:"With started, the session that was joined."`
	Clipboard  []byte `json:"clipboard,omitempty" doc:"What the program asks to copy."`
	OpenedLink string `json:"opened_link,omitempty" doc:"A link that the sandbox opened in the host's browser."`
	StdinTaken int    `json:"stdin_taken,omitempty"`
	Exit       *Exit  `json:"exit,omitempty"`
	Error      *Error `json:"error,omitempty"`
}
