package guest

import (
	"bytes"
	"slices"
	"strings"

	"lull/internal/link"
	"lull/internal/quiet"
	"lull/internal/screen"
)

// session is a process's terminal: the screen, and those who look at it. It is
// guarded by its table's lock.
type session struct {
	process *process
	screen  *screen.Terminal
	viewers []*viewer
	// awaited is a viewer that has been there from the start, until an Attach claims it.
	awaited *viewer
	io      *stdio // of the latest run
	// fed counts the output, so that a viewer can tell a flood.
	fed    uint64
	output outputWatch
	// replies are the screen's answers, on their way to the program.
	replies  []byte
	replying bool
	talk     talk
}

// maxReplies bounds the answers that wait for a program that asks and does not read.
const maxReplies = 64 << 10

func newSession(p *process, size link.Size, awaited bool) *session {
	s := &session{process: p, screen: screen.New(int(size.Cols), int(size.Rows))}
	p.status.Size, p.status.Changed = s.size(), true
	if awaited {
		s.awaited = s.addViewer(size, 0)
		s.awaited.catchUp()
	}
	return s
}

func (s *session) lock() (unlock func()) {
	mu := &s.process.table.mu
	mu.Lock()
	return mu.Unlock
}

func (s *session) size() link.Size {
	cols, rows := s.screen.Size()
	return link.Size{Cols: uint16(cols), Rows: uint16(rows)}
}

// renew readies the screen for a run, and returns its size. The last run's text
// stays, without the modes that it left on.
func (s *session) renew() link.Size {
	defer s.lock()()
	if s.io != nil {
		text := s.screen.ScrollbackText() + s.screen.Text()
		s.screen = screen.New(s.screen.Size())
		s.screen.Feed([]byte(strings.ReplaceAll(text, "\n", "\r\n")))
		s.noteChange()
		s.redrawAll()
	}
	return s.size()
}

func (s *session) connect(io *stdio) {
	s.io, s.replies = io, nil
	s.beginTalk()
	// A viewer may have changed it since the terminal was opened.
	io.resize(s.size())
}

func (s *session) feed(data []byte) {
	defer s.lock()()
	scrolled := s.screen.Scrolled()
	forward, replies := s.screen.Feed(data)
	s.fed += uint64(len(data))
	s.output.note(data)
	for _, v := range s.viewers {
		v.offer(forward, scrolled)
	}
	s.noteChange()
	s.heedOutput()
	if len(replies) > 0 && len(s.replies) < maxReplies && s.io != nil {
		if s.replies = append(s.replies, replies...); !s.replying {
			s.replying = true
			go s.reply()
		}
	}
}

// reply writes apart from feed, since a program that does not read must still be read.
func (s *session) reply() {
	for {
		unlock := s.lock()
		io, replies := s.io, s.replies
		s.replies, s.replying = nil, len(replies) > 0
		unlock()
		if len(replies) == 0 {
			return
		}
		_ = quiet.Write(io.input, replies)
	}
}

func (s *session) noteChange() {
	if status := &s.process.status; !status.Changed {
		status.Changed = true
		s.process.table.news()
	}
}

func (s *session) capture() *link.Screen {
	s.process.status.Changed = false
	return &link.Screen{ID: s.process.spec.ID, Text: s.screen.Text(), Scrollback: s.screen.ScrollbackText()}
}

// fit gives the screen a viewer's size.
func (s *session) fit(v *viewer) {
	if v.readOnly || v.fits() {
		return
	}
	before := s.size()
	s.screen.Resize(int(v.size.Cols), int(v.size.Rows))
	if s.size() == before {
		return
	}
	s.process.status.Size = s.size()
	s.process.table.news()
	s.noteChange()
	s.redrawAll()
	if s.io != nil {
		s.io.resize(s.size())
	}
}

// typed passes a viewer's input to the program, and waits while that is behind.
func (s *session) typed(v *viewer, input []byte) {
	unlock := s.lock()
	// The screen's size follows whoever is using it.
	if input = bytes.Clone(s.screen.Learn(input)); !screen.Incidental(input) {
		s.fit(v)
		s.heedKey()
	}
	io := s.io
	unlock()
	if io != nil && len(input) > 0 {
		_ = quiet.Write(io.input, input)
	}
}

func (s *session) redrawAll() {
	for _, v := range s.viewers {
		v.fallBehind(s.screen.Scrolled())
	}
}

func (s *session) wakeViewers() {
	for _, v := range s.viewers {
		v.wake.raise()
	}
}

func (s *session) addViewer(size link.Size, since uint64) *viewer {
	v := &viewer{session: s, size: size, wake: newFlag(), fed: s.fed}
	v.fallBehind(since)
	s.viewers = append(s.viewers, v)
	return v
}

func (s *session) removeViewer(v *viewer) {
	s.viewers = slices.DeleteFunc(s.viewers, func(other *viewer) bool { return other == v })
}
