package api

import "time"

// AgentStatus is what a sandbox's coding agent last said of itself.
type AgentStatus struct {
	Name      string   `json:"name"`
	Connected bool     `json:"connected" doc:"Whether it is running, and ready to take a message."`
	Activity  Activity `json:"activity,omitempty"`
	Needs     string   `json:"needs,omitempty" doc:"What it is waiting for, in its own words."`
}

const (
	// MaxMessageBytes bounds the text of a message that is sent.
	MaxMessageBytes = 64 << 10
	// MaxOpenMessages bounds a sandbox's messages that await delivery or a reply.
	MaxOpenMessages = 32
)

// SendRequest is a message for a session's program.
type SendRequest struct {
	Text    string `json:"text" doc:"Up to 64 KiB. Control characters are typed as their pictures."`
	Session string `json:"session,omitempty" doc:"By default the image's own, or else the newest that is alive. The image's own is started if need be."`
	Until   Stage  `json:"until,omitempty" enum:"recorded,delivered,answered" doc:"When the call returns. By default when the message is delivered, or must wait its turn."`
}

// Stage is how far a message has got.
type Stage string

// The stages that a sender can wait for.
const (
	StageRecorded  Stage = "recorded"
	StageDelivered Stage = "delivered"
	StageAnswered  Stage = "answered"
)

// Message is one entry of a conversation.
type Message struct {
	ID      int64         `json:"id" doc:"Counts the sandbox's messages from 1."`
	Time    time.Time     `json:"time"`
	Session string        `json:"session"`
	Source  MessageSource `json:"source" enum:"sent,typed,agent,screen"`
	Actor   string        `json:"actor,omitempty" doc:"Who sent it."`
	Text    string        `json:"text"`
	Cut     bool          `json:"cut,omitempty" doc:"Whether its start is missing."`
	State   MessageState  `json:"state,omitempty" enum:"queued,delivered,answered,undelivered,unanswered" doc:"Only for one that was sent."`
	ReplyTo int64         `json:"reply_to,omitempty"`
	Note    string        `json:"note,omitempty" doc:"What it waits for, or why it was given up. A reply has one if the turn failed or was interrupted."`
}

// MessageSource says where a message came from.
type MessageSource string

// A user's messages are sent or typed. A reply is the agent's own words, or what a screen showed.
const (
	SourceSent   MessageSource = "sent"
	SourceTyped  MessageSource = "typed"
	SourceAgent  MessageSource = "agent"
	SourceScreen MessageSource = "screen"
)

// MessageState is what has become of a message that was sent.
type MessageState string

// The first two are open, and the others final.
const (
	MessageQueued      MessageState = "queued"
	MessageDelivered   MessageState = "delivered"
	MessageAnswered    MessageState = "answered"
	MessageUndelivered MessageState = "undelivered"
	MessageUnanswered  MessageState = "unanswered"
)

// Open reports whether it awaits delivery or a reply.
func (m Message) Open() bool { return m.State == MessageQueued || m.State == MessageDelivered }

// GiveUp closes a message, if it is open.
func (m *Message) GiveUp(why string) {
	switch m.State {
	case MessageQueued:
		m.State, m.Note = MessageUndelivered, why
	case MessageDelivered:
		m.State, m.Note = MessageUnanswered, why
	}
}

// Exchange is a message that was sent, and its reply if that has come.
type Exchange struct {
	Message Message  `json:"message"`
	Reply   *Message `json:"reply,omitempty"`
}

// Update takes any message of the conversation, and keeps it if it is one of these two.
func (e *Exchange) Update(m Message) {
	if m.ID == e.Message.ID {
		e.Message = m
	} else if m.ReplyTo == e.Message.ID {
		e.Reply = &m
	}
}

// Reached reports whether a wait for stage is over, for better or worse.
func (e Exchange) Reached(stage Stage) bool {
	switch m := e.Message; stage {
	case StageRecorded:
		return true
	case StageAnswered:
		return !m.Open() && (m.State != MessageAnswered || e.Reply != nil)
	default:
		return m.State != MessageQueued || stage == "" && m.Note != ""
	}
}
