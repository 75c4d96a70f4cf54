package link

import "encoding/binary"

// Process is a command that the guest keeps, whoever is listening. One with a
// terminal is a session; any other has a log.
type Process struct {
	// ID is chosen by the host, and is never given to another process.
	ID string `json:"id"`
	Command
	Restart Restart `json:"restart,omitempty"`
	// LogOffset is the offset of the first byte that it will write.
	LogOffset int64 `json:"log_offset,omitempty"`
}

// Restart says after which exits a process is started again.
type Restart string

// The choices, apart from the empty one: never.
const (
	RestartOnFailure Restart = "on-failure"
	RestartAlways    Restart = "always"
)

// Spawn starts a process, unless the guest has one of that ID. If its program cannot
// start, the call fails and nothing is kept.
type Spawn struct {
	Process
	// Again starts it afresh even so, ending it first if it is alive.
	Again bool `json:"again,omitempty"`
	// Persist keeps a process whose program cannot start, as one that has failed.
	Persist bool `json:"persist,omitempty"`
	// Awaited holds all of a session's output for the Attach that claims it.
	Awaited bool `json:"awaited,omitempty"`
}

// Kill ends a process for good, and replies once it has ended.
type Kill struct {
	ID string `json:"id"`
	// Signal, if set, is only sent to it, and its restart policy holds.
	Signal int  `json:"signal,omitempty"`
	Forget bool `json:"forget,omitempty"`
}

// Attach joins a session. The guest sends KindStdout, starting with the whole
// screen, and replies when the session ends. It takes KindStdin, KindResize and
// KindRedraw.
type Attach struct {
	ID       string `json:"id"`
	Size     Size   `json:"size"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// NoScrollback is for a viewer that has seen it before.
	NoScrollback bool `json:"no_scrollback,omitempty"`
	Claim        bool `json:"claim,omitempty"`
}

// Follow keeps the host up to date for as long as the stream lasts. The guest sends
// Report values and KindLog, and takes KindOrder. It ends any earlier Follow.
type Follow struct {
	// LogOffsets says how much of each process's log the host has.
	LogOffsets map[string]int64 `json:"log_offsets"`
}

// Report is news from the guest.
type Report struct {
	// Statuses holds those that have changed; at first, all. A process's log is sent
	// before the status that says it has ended.
	Statuses []Status `json:"statuses,omitempty"`
	Screen   *Screen  `json:"screen,omitempty"`
	// Synced repeats an Order's Sync, once all that came before it has been reported.
	Synced uint64 `json:"synced,omitempty"`
	// Open asks for a link to be opened on the host.
	Open *Open `json:"open,omitempty"`
}

// MaxReport bounds a Report as JSON. The largest holds a full screen and scrollback.
const MaxReport = 32 << 20

// Order is the host's word to a guest that it follows.
type Order struct {
	Sync uint64 `json:"sync,omitempty"`
	// Screens has a Sync report every screen that has changed.
	Screens bool `json:"screens,omitempty"`
	// Opened answers a Report's Open.
	Opened *Open `json:"opened,omitempty"`
}

// Open is a request to open a link, or the answer to the one of that Serial.
type Open struct {
	Serial  uint64 `json:"serial"`
	URL     string `json:"url,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

// Phase is where a process is in its life.
type Phase string

// The phases.
const (
	Running    Phase = "running"
	Restarting Phase = "restarting"
	Exited     Phase = "exited"
	Killed     Phase = "killed"
	// Stopped is for one that ended with its sandbox.
	Stopped Phase = "stopped"
)

// Status describes a process. Times are Unix milliseconds.
type Status struct {
	ID       string `json:"id"`
	Phase    Phase  `json:"phase"`
	PID      int    `json:"pid,omitempty"`
	Exit     *Exit  `json:"exit,omitempty"` // of its last run to end
	Restarts int    `json:"restarts,omitempty"`
	Started  int64  `json:"started,omitempty"`
	Ended    int64  `json:"ended,omitempty"`

	Size Size `json:"size,omitzero"`
	// Changed means that its screen has changed since it was last reported.
	Changed bool `json:"changed,omitempty"`
}

// Screen is a session's screen as text.
type Screen struct {
	ID         string `json:"id"`
	Text       string `json:"text"`
	Scrollback string `json:"scrollback,omitempty"`
}

// LogChunk is a piece of a process's output.
type LogChunk struct {
	ID     string
	Offset int64
	Data   []byte
}

// MaxLogChunk is the most Data that fits in one message.
const MaxLogChunk = MaxMessage - 8 - 1 - 255

// Append encodes the chunk.
func (c LogChunk) Append(b []byte) []byte {
	b = append(binary.LittleEndian.AppendUint64(b, uint64(c.Offset)), byte(len(c.ID)))
	return append(append(b, c.ID...), c.Data...)
}

// ParseLogChunk returns a chunk whose Data is a part of b.
func ParseLogChunk(b []byte) (LogChunk, error) {
	if len(b) < 9 || len(b) < 9+int(b[8]) || binary.LittleEndian.Uint64(b) > 1<<62 {
		return LogChunk{}, errProtocol
	}
	end := 9 + int(b[8])
	return LogChunk{string(b[9:end]), int64(binary.LittleEndian.Uint64(b)), b[end:]}, nil
}
