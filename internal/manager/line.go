package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"lull/api"
	"lull/internal/link"
	"lull/internal/roster"
	"lull/internal/store"
	"lull/internal/transcript"
)

// The host's end of a conversation: what the guest says, and how that is kept.

const (
	// replyPatience bounds how long a message keeps its sandbox awake. An agent at work needs no such help.
	replyPatience = 15 * time.Minute
	// A guest's news is read no faster than this, since each piece may cost a synced write.
	newsEvery, newsBurst = 50 * time.Millisecond, 20
	// retryAfter is the wait before news that the store refused is offered again.
	retryAfter = 2 * time.Second
)

// talk is one sandbox's side of its conversation.
type talk struct {
	presence atomic.Pointer[link.Presence]

	// mu orders changes to the conversation, and guards the rest.
	mu   sync.Mutex
	line *line
	// awaited is set while some message is open, and expires if that goes on too long.
	awaited *time.Timer
	release func()
}

// line is a Converse call.
type line struct {
	session *link.Session
	stream  *link.Stream
	// opened is closed once the guest has answered, with run or err.
	opened chan struct{}
	run    string
	err    error
	closed atomic.Bool
}

// resumeConversation is for a new link. A sandbox with no sessions and no open messages needs no line.
func (op *operation) resumeConversation() {
	s := op.sandbox
	if open, _ := op.manager.Store.OpenMessages(s.id); len(open) > 0 || len(s.sessions()) > 0 {
		op.line()
	}
}

// line returns the sandbox's line, which it opens if need be.
func (op *operation) line() *line {
	m, s, session := op.manager, op.sandbox, op.sandbox.session
	s.talk.mu.Lock()
	defer s.talk.mu.Unlock()
	if l := s.talk.line; l != nil && l.session == session && !l.closed.Load() {
		return l
	}
	l := &line{session: session, stream: session.Open(), opened: make(chan struct{})}
	s.talk.line = l
	s.talk.stopAwaiting()
	go func() {
		defer l.stream.Close()
		err := m.listen(s, l)
		if l.closed.Store(true); l.run == "" {
			l.err = err
			close(l.opened)
		}
		// A host that is stopping leaves the programs as they are, for the next.
		if !api.IsCode(session.Err(), api.CodeHostGone) {
			m.notePresence(s, l, link.Presence{})
		}
		s.talk.mu.Lock()
		defer s.talk.mu.Unlock()
		if s.talk.line == l {
			s.talk.stopAwaiting()
		}
	}()
	return l
}

// await returns once the guest has answered.
func (l *line) await(ctx context.Context) error {
	select {
	case <-l.opened:
		return l.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *Manager) listen(s *sandbox, l *line) error {
	var req link.Converse
	err := m.editConversation(s, func(*draft) error {
		open, err := m.Store.OpenMessages(s.id)
		for _, message := range open {
			req.Open = append(req.Open, letterOf(message))
		}
		if len(open) > 0 && s.talk.line == l {
			m.awaitReplies(s)
		}
		return err
	})
	if err != nil {
		return err
	}
	// A failure to send shows in the first Recv.
	_ = l.stream.SendRequest(link.Request{Converse: &req})
	for pace := rate.NewLimiter(rate.Every(newsEvery), newsBurst); ; _ = pace.Wait(context.Background()) {
		news, err := receiveNews(l.stream)
		if err != nil {
			return err
		}
		if l.run == "" {
			l.run = news.Run
			close(l.opened)
		}
		m.notePresence(s, l, news.Presence)
		if err := m.keepNotes(s, l, news.Notes); err != nil {
			return err
		}
	}
}

// maxKey bounds the names that a guest chooses.
const maxKey = 64

func receiveNews(st *link.Stream) (news link.News, err error) {
	message, err := st.Recv()
	if err == nil && message.Kind == link.KindReply {
		_, err = link.ParseReply(message)
	} else if err == nil {
		err = st.RecvValue(message, &news, link.MaxNews)
	}
	badKey := func(n link.Note) bool { return n.Key == "" || len(n.Key) > maxKey }
	if err == nil && (news.Run == "" || len(news.Run) > maxKey || len(news.Notes) > link.MaxNotes || slices.ContainsFunc(news.Notes, badKey)) {
		err = errors.New("its guest broke the protocol")
	}
	return news, err
}

func (m *Manager) notePresence(s *sandbox, l *line, said link.Presence) {
	if said.Needs = transcript.Summary(said.Needs); said.App != "" {
		said.App = cmp.Or(api.Legalize(said.App), "agent")
	}
	if !slices.Contains([]api.Activity{api.Working, api.Waiting, api.Ready}, api.Activity(said.Activity)) {
		said = link.Presence{}
	}
	t := &s.talk
	t.mu.Lock()
	defer t.mu.Unlock()
	if was := t.presence.Load(); t.line == l && (was == nil || *was != said) {
		t.presence.Store(&said)
		m.agentChanged(s, api.Activity(said.Activity), said.Needs)
		m.holdAwake(s)
	}
}

// keepNotes returns once the notes are durable and the guest has been told so, or the line has ended.
func (m *Manager) keepNotes(s *sandbox, l *line, notes []link.Note) error {
	if len(notes) == 0 {
		return nil
	}
	for warned := false; ; warned = true {
		err := m.editConversation(s, func(c *draft) (err error) {
			for _, n := range notes {
				if err == nil && s.talk.line == l {
					err = c.apply(n)
				}
			}
			return err
		})
		if err == nil {
			l.stream.NotifyValue(link.KindOrder, notes[len(notes)-1].Serial)
			return nil
		} else if !warned {
			slog.Warn("keep a conversation", "sandbox", m.recordOf(s).Name, "error", err)
		}
		select {
		case <-time.After(retryAfter):
		case <-l.stream.Done():
			return err
		}
	}
}

// draft is the changes to a conversation that are to be written together.
type draft struct {
	store   *store.Store
	sandbox *sandbox
	lastID  int64
	changed []store.Message
}

func (m *Manager) editConversation(s *sandbox, edit func(*draft) error) error {
	s.talk.mu.Lock()
	defer s.talk.mu.Unlock()
	last, err := m.Store.LastMessage(s.id)
	if err != nil {
		return err
	}
	c := &draft{store: m.Store, sandbox: s, lastID: last.ID}
	if err := edit(c); err != nil || len(c.changed) == 0 {
		return err
	}
	if err := m.Store.PutMessages(s.id, c.changed...); err != nil {
		return err
	}
	if open, err := m.Store.OpenMessages(s.id); err == nil && len(open) == 0 {
		s.talk.stopAwaiting()
	} else if slices.ContainsFunc(c.changed, func(message store.Message) bool { return message.Open() && message.Note == "" }) {
		m.awaitReplies(s)
	}
	name := m.recordOf(s).Name
	for _, message := range c.changed {
		what := fmt.Sprintf("%d %s", message.ID, cmp.Or(string(message.State), "recorded"))
		m.events.publish(api.Event{Type: api.EventMessage, Time: now(), ID: s.id, Name: name, Message: what})
	}
	return nil
}

func (c *draft) add(message store.Message) store.Message {
	c.lastID++
	message.ID = c.lastID
	c.changed = append(c.changed, message)
	return message
}

// find returns a message as the draft has it, or one with no id.
func (c *draft) find(key string) (store.Message, error) {
	for _, message := range slices.Backward(c.changed) {
		if message.Key == key {
			return message, nil
		}
	}
	return c.store.MessageByKey(c.sandbox.id, key)
}

// apply changes nothing for a note that it has seen before.
func (c *draft) apply(n link.Note) error {
	message, err := c.find(n.Key)
	if err != nil {
		return err
	}
	switch why := transcript.Summary(n.Why); {
	case message.ID == 0 && (n.Kind == link.NotePrompt || n.Kind == link.NoteReply):
		return c.addWords(n)
	case !message.Open():
		return nil
	case n.Kind == link.NoteHeld:
		message.Note = why
	case n.Kind == link.NoteDelivered:
		message.State, message.Note = api.MessageDelivered, ""
	case n.Kind == link.NoteGivenUp:
		message.GiveUp(why)
	}
	c.changed = append(c.changed, message)
	return nil
}

// addWords adds a prompt or a reply.
func (c *draft) addWords(n link.Note) error {
	asked, err := c.find(n.Answers)
	if err != nil {
		return err
	}
	text := transcript.Clean(transcript.Tail(n.Text, link.MaxNoteText))
	words := api.Message{
		Time: now(), Session: cmp.Or(c.sandbox.roster.Describe(store.Process{ID: n.Process}).Name, asked.Session), Source: api.SourceAgent,
		Text: transcript.Tail(text, link.MaxNoteText), Cut: n.Cut || max(len(n.Text), len(text)) > link.MaxNoteText, ReplyTo: asked.ID, Note: transcript.Summary(n.Why),
	}
	// It may have been said while there was no host.
	if said := roster.GuestTime(n.Time); said.Before(words.Time) && said.After(asked.Time) {
		words.Time = said
	}
	if n.Kind == link.NotePrompt {
		words.Source = api.SourceTyped
	} else if n.FromScreen {
		words.Source = api.SourceScreen
	}
	if asked.Open() {
		asked.State, asked.Note = api.MessageAnswered, ""
		c.changed = append(c.changed, asked)
	}
	c.add(store.Message{Message: words, Key: n.Key})
	return nil
}

// awaitReplies starts replyPatience afresh. Like the two below, it is called with talk.mu held.
func (m *Manager) awaitReplies(s *sandbox) {
	t := &s.talk
	if t.awaited != nil {
		t.awaited.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(replyPatience, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.awaited == timer {
			t.stopAwaiting()
		}
	})
	t.awaited = timer
	m.holdAwake(s)
}

// holdAwake keeps a sandbox awake for an open message, unless its agent is waiting for its user.
func (m *Manager) holdAwake(s *sandbox) {
	t := &s.talk
	if said := t.presence.Load(); t.awaited == nil || said != nil && said.App != "" && said.Activity == string(api.Waiting) {
		t.letDoze()
	} else if t.release == nil {
		t.release = m.keepAwake(s, "a message awaits its reply")
	}
}

func (t *talk) stopAwaiting() {
	if t.awaited != nil {
		t.awaited.Stop()
		t.awaited = nil
	}
	t.letDoze()
}

func (t *talk) letDoze() {
	if t.release != nil {
		t.release()
		t.release = nil
	}
}
