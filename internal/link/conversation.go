package link

// Converse carries a sandbox's conversation for as long as the stream lasts, and ends any earlier
// one. The guest sends News values, the first at once. It takes Letter values, and as KindOrder
// the Serial of the last Note that the host has made durable.
//
// A guest knows a letter until the host has the last note about it. So one that is open on the
// host, and unknown to the run that it was meant for, has never been typed.
type Converse struct {
	// Open lists the letters whose end the host has not heard. The guest gives up any other.
	Open []Letter `json:"open,omitempty"`
}

// Letter is a message to be typed into a session.
type Letter struct {
	Key string `json:"key"`
	// Run is that of the guest's News, and Process is the session's ID.
	Run     string `json:"run"`
	Process string `json:"process"`
	// Text is left out once it is Delivered.
	Text      string `json:"text,omitempty"`
	Delivered bool   `json:"delivered,omitempty"`
	Manner    Manner `json:"manner,omitzero"`
}

// Manner is how to address an agent. Its JSON is part of the store's format, and of an agent.json.
type Manner struct {
	Ready Readiness `json:"ready,omitempty"`
	// SetAside is the key that puts away what has been typed and not submitted, until the next prompt is.
	SetAside string `json:"set_aside,omitempty"`
}

// Readiness is how a program shows that it has started. The empty one is by its prompt.
type Readiness string

// An agent's ways.
const (
	ByStatus   Readiness = "status"   // it reports one with OSC 7501
	ByGreeting Readiness = "greeting" // it also runs Teller with TellReady
)

// News is what has happened in the sessions.
type News struct {
	// Run is different for each boot.
	Run      string   `json:"run"`
	Presence Presence `json:"presence,omitzero"`
	Notes    []Note   `json:"notes,omitempty"`
}

// Presence is the most pressing of what the sessions' programs say of themselves.
type Presence struct {
	// Activity is one of those below; or empty, if none has said.
	Activity string `json:"activity,omitempty"`
	Needs    string `json:"needs,omitempty"`
	// App is the program's name for itself, if it reports its status.
	App string `json:"app,omitempty"`
}

// The activities of a Presence.
const (
	AgentWorking = "working"
	AgentWaiting = "waiting"
	AgentReady   = "ready"
)

// EndedFirst is why a message is given up that was open when its sandbox's programs ended.
const EndedFirst = "the sandbox's programs ended"

// Note is one event of a conversation. The guest repeats it to each host until one has kept it.
type Note struct {
	Serial uint64   `json:"serial"`
	Kind   NoteKind `json:"kind"`
	// Key is a letter's, or else a new one for the prompt or the reply.
	Key     string `json:"key"`
	Process string `json:"process,omitempty"`
	// Time is in Unix milliseconds.
	Time int64  `json:"time"`
	Text string `json:"text,omitempty"`
	// Why says what a letter waits for, why it was given up, or why a reply is no answer.
	Why string `json:"why,omitempty"`
	// Answers is the key of what a reply answers.
	Answers    string `json:"answers,omitempty"`
	FromScreen bool   `json:"from_screen,omitempty"`
	Cut        bool   `json:"cut,omitempty"`
}

// NoteKind says what a Note tells.
type NoteKind string

// The kinds.
const (
	NoteHeld      NoteKind = "held"
	NoteDelivered NoteKind = "delivered"
	NoteGivenUp   NoteKind = "given_up"
	NotePrompt    NoteKind = "prompt" // typed at the terminal
	NoteReply     NoteKind = "reply"
)

const (
	// MaxNoteText bounds a Note's Text, and MaxNotes those in one News.
	MaxNoteText = 128 << 10
	MaxNotes    = 16
	// MaxNews bounds News as JSON, in which a byte can take six.
	MaxNews = 7 * MaxNoteText * MaxNotes
)

// Teller is the command by which an agent's hooks give Lull its words:
//
//	Teller PID KIND [FIELD [UNLESS]]
//
// PID is the agent's. The text is FIELD of the JSON object on standard input, and an object that
// has the field UNLESS is ignored.
const (
	Teller      = "/dev/lull-guest " + TellCommand
	TellCommand = "tell"

	TellReady  = "ready"
	TellPrompt = "prompt"
	TellReply  = "reply"
)
