package guest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"lull/internal/link"
	"lull/internal/transcript"
)

// post is the guest's end of the conversation. It is guarded by its table's lock.
type post struct {
	run string
	// notes are those that no host has kept, the oldest first.
	notes      []link.Note
	lastSerial uint64
	stream     *link.Stream
	wake       flag
}

// What waits for a host is bounded. Past maxUnkept the oldest text is lost, though not the fact
// that it was said. Past maxUnkeptNotes, only what becomes of letters is noted.
const (
	maxUnkept      = 8 << 20
	maxUnkeptNotes = 4096
)

// mention adds a note that no letter's delivery depends on.
func (p *post) mention(n link.Note) {
	if len(p.notes) < maxUnkeptNotes {
		p.add(n)
	}
}

func (p *post) add(n link.Note) {
	p.lastSerial++
	n.Serial, n.Time = p.lastSerial, time.Now().UnixMilli()
	if len(n.Text) > link.MaxNoteText {
		n.Text, n.Cut = transcript.Tail(n.Text, link.MaxNoteText), true
	}
	p.notes = append(p.notes, n)
	size := 0
	for i, kept := range slices.Backward(p.notes) {
		if size += len(kept.Text); size > maxUnkept && kept.Text != "" {
			p.notes[i].Text, p.notes[i].Cut = "", true
		}
	}
	p.wake.raise()
}

// converse serves a host's Converse call until the stream ends.
func (t *processTable) converse(st *link.Stream, req *link.Converse) {
	p, wake := &t.post, newFlag()
	t.mu.Lock()
	if p.run == "" {
		p.run = rand.Text()
	} else {
		p.stream.Close()
	}
	p.stream, p.wake = st, wake
	for _, process := range t.byID {
		if process.session != nil {
			process.session.keepOnly(req.Open)
		}
	}
	for _, letter := range req.Open {
		t.accept(letter)
	}
	t.mu.Unlock()
	go t.readLetters(st)

	var told link.News
	for sent := uint64(0); ; {
		t.mu.Lock()
		news := link.News{Run: p.run, Presence: t.presence()}
		for _, n := range p.notes {
			if n.Serial > sent && len(news.Notes) < link.MaxNotes {
				news.Notes, sent = append(news.Notes, n), n.Serial
			}
		}
		t.mu.Unlock()
		if len(news.Notes) > 0 || news.Presence != told.Presence || told.Run == "" {
			if told = (link.News{Run: news.Run, Presence: news.Presence}); st.SendValue(news) != nil {
				return
			}
			continue
		}
		select {
		case <-wake:
		case <-st.Done():
			return
		case m := <-st.Notices():
			var kept uint64
			_ = json.Unmarshal(m.Data, &kept)
			t.mu.Lock()
			if p.stream == st {
				p.notes = slices.DeleteFunc(p.notes, func(n link.Note) bool { return n.Serial <= kept })
			}
			t.mu.Unlock()
		}
	}
}

func (t *processTable) readLetters(st *link.Stream) {
	for {
		var letter link.Letter
		m, err := st.Recv()
		if err != nil || st.RecvValue(m, &letter, link.MaxNews) != nil {
			return
		}
		t.mu.Lock()
		// A later host has listed it if it is wanted.
		if t.post.stream == st {
			t.accept(letter)
		}
		t.mu.Unlock()
	}
}

// accept sees to a letter, unless that has been done.
func (t *processTable) accept(letter link.Letter) {
	p := t.byID[letter.Process]
	switch {
	case slices.ContainsFunc(t.post.notes, func(n link.Note) bool { return n.Key == letter.Key || n.Answers == letter.Key }):
	case p != nil && p.session != nil && p.session.holds(letter.Key):
	case letter.Run != t.post.run || letter.Delivered:
		t.post.add(link.Note{Kind: link.NoteGivenUp, Key: letter.Key, Why: link.EndedFirst})
	case p == nil || p.session == nil || !p.session.talk.alive:
		t.post.add(link.Note{Kind: link.NoteGivenUp, Key: letter.Key, Why: sessionEnded})
	default:
		p.session.enqueue(letter)
	}
}

// presence picks the most pressing of the sessions', and of equals always the same one. Work comes
// before waiting, since a sandbox that waits may doze.
func (t *processTable) presence() (most link.Presence) {
	urgency := map[string]int{link.AgentReady: 1, link.AgentWaiting: 2, link.AgentWorking: 3}
	var chosen, app string
	for id, p := range t.byID {
		if p.session == nil {
			continue
		}
		its := p.session.talk.presence()
		app = max(app, its.App)
		if more := urgency[its.Activity] - urgency[most.Activity]; more > 0 || more == 0 && id < chosen {
			most, chosen = its, id
		}
	}
	most.App = cmp.Or(most.App, app)
	return most
}
