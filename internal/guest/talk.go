package guest

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"lull/internal/link"
	"lull/internal/screen"
	"lull/internal/transcript"
)

// talk is what one run of a session's program has said of itself, and the letters for it. It is
// guarded by its table's lock.
//
// An agent reports its status on the terminal, in order with its output, and that marks its turns.
// Its hooks add only the words.
type talk struct {
	alive                      bool
	began, lastKey, lastLetter time.Time
	lastOutput                 time.Time // kept only while there is a courier

	status  screen.Signal // zero unless it reports one
	watched bool          // the end of the program that reports is being waited for
	greeted bool
	turn    turn
	// call is what a program with no status has asked for attention with.
	call     string
	calledAt time.Time

	courier *courier // nil unless there are letters
}

// turn is an agent's work on a prompt.
type turn struct {
	begun, prompted bool
	// typed is the key of the prompt, if that came from the terminal.
	typed string
	reply string
}

const (
	// A bell so soon after a key is about that key, as a failed completion's is.
	bellAfter = 3 * time.Second
	// A program that shows more, so long after its call, has gone on without its user.
	callLasts = 2 * time.Second

	sessionEnded = "the session ended"
)

func (s *session) post() *post { return &s.process.table.post }

func (s *session) beginTalk() { s.talk = talk{alive: true, began: time.Now()} }

func (s *session) endTalk() {
	if c := s.talk.courier; c != nil {
		c.abandon()
	}
	s.talk = talk{}
	s.post().wake.raise()
}

func (t *talk) presence() link.Presence {
	p := link.Presence{App: t.status.App}
	switch {
	case t.status.State == screen.Working:
		p.Activity = link.AgentWorking
	case t.status.State == screen.Blocked:
		p.Activity, p.Needs = link.AgentWaiting, t.status.Text
	case t.status.State != "":
		p.Activity = link.AgentReady
	case t.call != "":
		p.Activity, p.Needs = link.AgentWaiting, t.call
	}
	return p
}

func (s *session) heedKey() {
	s.talk.lastKey = time.Now()
	s.setCall("")
}

func (s *session) setCall(text string) {
	if t := &s.talk; t.call != text {
		t.call = text
		s.post().wake.raise()
	}
}

// heedOutput is called after each piece of output, so its usual path is short.
func (s *session) heedOutput() {
	t := &s.talk
	if t.call != "" && time.Since(t.calledAt) > callLasts {
		s.setCall("")
	}
	for _, signal := range s.screen.Signals() {
		switch {
		case !t.alive:
		case signal.State != screen.Notified && signal.State != screen.Rang:
			s.setStatus(signal)
		case t.status.State != "":
		case signal.State == screen.Notified || until(bellAfter, t.began, t.lastKey, t.lastLetter) < 0:
			t.calledAt = time.Now()
			s.setCall(cmp.Or(transcript.Summary(signal.Text), t.call, "it rang the bell"))
		}
	}
	if t.courier != nil {
		t.lastOutput = time.Now()
		t.courier.wake.raise()
	}
}

func (s *session) setStatus(status screen.Signal) {
	t := &s.talk
	status.App, status.Text = cmp.Or(fmt.Sprintf("%.40s", transcript.Summary(status.App)), "agent"), transcript.Summary(status.Text)
	switch t.status, t.call = status, ""; {
	case status.State == screen.Working:
		t.turn.begun = true
	case status.State != screen.Blocked && t.turn.begun:
		s.endTurn()
	}
	if status.State == screen.Cleared {
		t.status = screen.Signal{}
	} else if !t.watched {
		t.watched = true
		go s.clearStatusAtExit(s.io, s.process.status.PID)
	}
	if t.courier != nil {
		t.courier.wake.raise()
	}
	s.post().wake.raise()
}

// clearStatusAtExit is for an agent that a shell started, and that may be killed. If the user's
// shell has the terminal again, whatever reported has already gone.
func (s *session) clearStatusAtExit(io *stdio, leader int) {
	name, job := foregroundJob(leader)
	if job == leader && (len(s.process.spec.Argv) > 0 || !strings.HasSuffix(name, "sh")) {
		return
	} else if job != leader {
		if err := awaitExit(job); err != nil && !errors.Is(err, unix.ESRCH) {
			return
		}
	}
	defer s.lock()()
	if s.io == io && s.talk.alive {
		s.setStatus(screen.Signal{State: screen.Cleared})
		s.talk.watched = false
	}
}

// words makes n a prompt or a reply of this session's.
func (s *session) words(kind link.NoteKind, n link.Note) link.Note {
	n.Kind, n.Key, n.Process = kind, rand.Text(), s.process.spec.ID
	return n
}

// endTurn records the reply, or why there is none.
func (s *session) endTurn() {
	t := &s.talk
	reply := link.Note{Answers: t.turn.typed, Text: t.turn.reply}
	switch state := t.status.State; {
	case state == screen.Failed:
		reply.Why = "the turn failed"
		reply.Text = cmp.Or(t.status.Text, reply.Text)
	case state != screen.Done && reply.Text == "" && t.turn.prompted:
		reply.Why = "the turn was interrupted"
	}
	if c := t.courier; c != nil && c.awaitsReply() {
		if reply.Text == "" && (!t.turn.prompted || t.status.State == screen.Failed) {
			c.turnToScreen(reply.Why)
		} else {
			c.answer(reply)
		}
	} else if reply.Text != "" || reply.Answers != "" {
		s.post().mention(s.words(link.NoteReply, reply))
	}
	t.turn = turn{}
}

// hear takes what a hook has told.
func (s *session) hear(kind, text string) {
	t := &s.talk
	switch kind {
	case link.TellReady:
		t.greeted = true
	case link.TellReply:
		t.turn.reply = text
	case link.TellPrompt:
		// The first prompt after a letter is that letter.
		if c := t.courier; c == nil || !c.awaitsReply() || t.turn.prompted {
			prompt := s.words(link.NotePrompt, link.Note{Text: text})
			t.turn.typed = prompt.Key
			s.post().mention(prompt)
		}
		t.turn.prompted = true
	}
	if t.courier != nil {
		t.courier.wake.raise()
	}
}
