package manager

import (
	"context"
	"crypto/rand"
	"strings"

	"lull/api"
	"lull/internal/lifecycle"
	"lull/internal/link"
	"lull/internal/store"
	"lull/internal/transcript"
	"lull/internal/units"
)

// Send records a message and has it typed into a session, first waking or starting the sandbox.
// From then on the message goes its way, whether or not the caller still waits.
func (m *Manager) Send(ctx context.Context, ref string, req api.SendRequest, actor string) (api.Exchange, error) {
	text := transcript.Clean(req.Text)
	if len(req.Text) > api.MaxMessageBytes || len(text) > link.MaxNoteText {
		return api.Exchange{}, invalid("a message has at most %s", units.FormatBytes(api.MaxMessageBytes)).WithHint("copy it in with `lull cp FILE %.40s:/tmp`, and send the file's name", ref)
	} else if strings.TrimSpace(text) == "" {
		return api.Exchange{}, invalid("the message is empty").WithHint("lull send %.40s TEXT", ref)
	}
	s, err := m.find(ref)
	if err != nil {
		return api.Exchange{}, err
	}
	if r := m.recordOf(s); req.Session != "" && req.Session != m.sessionOf(r).Name && r.State != api.Deleted {
		if _, err := m.findSession(s, req.Session); err != nil {
			return api.Exchange{}, err
		}
	}
	var sent store.Message
	_, err = m.reach(ctx, s, needAwake(use{verb: "send", doing: "send a message to"}, actor, true, func(op *operation) (err error) {
		sent, err = op.post(req.Session, api.Message{Source: api.SourceSent, Actor: actor, Text: text, State: api.MessageQueued})
		return err
	}))
	if err != nil {
		return api.Exchange{}, err
	}
	exchange := api.Exchange{Message: sent.Message}
	if !exchange.Reached(req.Until) {
		err = m.followMessages(ctx, s, sent.ID-1, func(message api.Message) bool {
			exchange.Update(message)
			return !exchange.Reached(req.Until)
		})
	}
	return exchange, err
}

// addressee returns the session that a message is for, which is alive.
func (op *operation) addressee(name string) (store.Process, error) {
	m, s, r := op.manager, op.sandbox, op.current()
	own := m.sessionOf(r).Name
	// A message that is meant for an agent must not be run by a shell.
	if p, alive := usualSession(s.liveSessions(), own); name == "" && alive && m.imageOf(r).Agent == nil {
		return p, nil
	} else if name == "" || name == own {
		p, _, err := op.ownSession(api.TerminalSize{}, false)
		return p, err
	}
	p, err := m.findSession(s, name)
	if err == nil && !p.State.Alive() {
		err = api.Errorf(api.CodeWrongState, "the session %s has ended", name).WithHint("lull sessions %s", r.Name)
	}
	return p, err
}

// post records a message durably, and then hands it to the guest.
func (op *operation) post(session string, message api.Message) (sent store.Message, err error) {
	m, s, r := op.manager, op.sandbox, op.current()
	ctx, cancel := op.whileAlive()
	defer cancel()
	l := op.line()
	if err := l.await(ctx); err != nil {
		return sent, explain("send a message to "+r.Name, err, "lull restart "+r.Name)
	}
	op.syncRoster(false)
	p, err := op.addressee(session)
	if err != nil {
		return sent, err
	}
	message.Time, message.Session = now(), p.Request.Name
	sent = store.Message{Message: message, Key: rand.Text(), Run: l.run, Process: p.ID}
	if a, ok := m.agentOf(r); ok && p.Request.Name == m.sessionOf(r).Name {
		sent.Manner = a.Manner
	}
	err = m.editConversation(s, func(c *draft) error {
		if open, err := m.Store.OpenMessages(s.id); err != nil {
			return err
		} else if len(open) >= api.MaxOpenMessages {
			return api.Errorf(api.CodeRefused, "%d earlier ones still await their replies", len(open)).WithHint("lull attach %s", r.Name)
		}
		sent = c.add(sent)
		return nil
	})
	if err != nil {
		return sent, explain("send a message to "+r.Name, err, "lull doctor")
	}
	// If this fails, the next line carries it.
	defer context.AfterFunc(ctx, l.stream.Close)()
	_ = l.stream.SendValue(letterOf(sent))
	return sent, nil
}

func letterOf(m store.Message) link.Letter {
	letter := link.Letter{Key: m.Key, Run: m.Run, Process: m.Process, Manner: m.Manner, Delivered: m.State != api.MessageQueued}
	if !letter.Delivered {
		letter.Text = m.Text
	}
	return letter
}

// Conversation returns a sandbox's messages after the given id, the oldest first.
func (m *Manager) Conversation(ref string, after int64) ([]api.Message, error) {
	s, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	return m.readConversation(s, after)
}

func (m *Manager) readConversation(s *sandbox, after int64) ([]api.Message, error) {
	// A message is closed in the store only by a guest, and the next may be a long way off.
	ended := programsEnded(m.recordOf(s))
	kept, err := m.Store.Messages(s.id, after)
	messages := make([]api.Message, len(kept))
	for i := range kept {
		if messages[i] = kept[i].Message; ended {
			messages[i].GiveUp(link.EndedFirst)
		}
	}
	return messages, err
}

func programsEnded(r store.Sandbox) bool {
	return !lifecycle.Live(r.State) && (!lifecycle.InFlight(r.State) || !lifecycle.Live(r.Origin))
}

// FollowConversation returns a function that shows each message after the given id, and shows it
// again whenever it changes, until show returns false or the sandbox is deleted.
func (m *Manager) FollowConversation(ctx context.Context, ref string, after int64) (func(show func(api.Message) bool) error, error) {
	s, err := m.find(ref)
	return func(show func(api.Message) bool) error { return m.followMessages(ctx, s, after, show) }, err
}

func (m *Manager) followMessages(ctx context.Context, s *sandbox, after int64, show func(api.Message) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes := m.events.subscribe(ctx, s.id)
	open := map[int64]api.Message{}
	for last := after; ; {
		deleted, from := m.recordOf(s).State == api.Deleted, last
		for id := range open {
			from = min(from, id-1)
		}
		messages, err := m.readConversation(s, from)
		if err != nil {
			return err
		}
		for _, message := range messages {
			if was, followed := open[message.ID]; message.ID <= last && (!followed || was == message) {
				continue
			} else if !show(message) {
				return nil
			}
			if last, open[message.ID] = max(last, message.ID), message; !message.Open() {
				delete(open, message.ID)
			}
		}
		if deleted {
			return nil
		}
		// One reading covers all the events that have come.
		for range max(1, len(changes)) {
			if _, ok := <-changes; ctx.Err() != nil {
				return context.Cause(ctx)
			} else if !ok {
				changes = m.events.subscribe(ctx, s.id)
				break
			}
		}
	}
}

func (m *Manager) describeAgent(s *sandbox, r store.Sandbox) *api.AgentStatus {
	var status api.AgentStatus
	if said := s.talk.presence.Load(); said != nil && said.App != "" && !programsEnded(r) {
		status = api.AgentStatus{Name: said.App, Connected: r.State == api.Running, Activity: api.Activity(said.Activity), Needs: said.Needs}
	} else if a, ok := m.agentOf(r); ok {
		status.Name = a.Name
	} else {
		return nil
	}
	return &status
}

func (m *Manager) mayHaveConversation(id string) bool {
	last, err := m.Store.LastMessage(id)
	return err != nil || last.ID != 0
}
