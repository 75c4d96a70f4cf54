package guest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"lull/internal/link"
	"lull/internal/screen"
	"lull/internal/transcript"
)

const (
	// startPatience is how long a program may take to show a prompt, before it is typed at even so.
	startPatience = 5 * time.Second
	// agentPatience is how long an agent may take to start. Nothing is typed at one that has not.
	agentPatience = 90 * time.Second
	// typingPause is how long a person at the terminal must have left off.
	typingPause = 2 * time.Second
	// Enter waits for the text's echo, and then for a lull. Some programs take keys that come
	// faster than burstGap for a paste, in which Enter is only a new line.
	echoPatience = 500 * time.Millisecond
	echoGap      = 30 * time.Millisecond
	burstGap     = 150 * time.Millisecond
	readPatience = 30 * time.Second
	// An agent that begins no turn in this time has answered on its screen, as it does its own commands.
	turnPatience    = 20 * time.Second
	commandPatience = 2 * time.Second
	// A program that has not come back to its prompt may be reading. So the next letter goes
	// after this much silence, or after replyPatience.
	busySilence   = 5 * time.Second
	replyPatience = time.Minute

	forever = 1000 * time.Hour
)

// courier types a session's letters, one at a time, each when the last has its reply. It holds
// the table's lock except while it waits.
type courier struct {
	session *session
	keys    *keyboard
	wake    flag
	letters []*letter // the first is in hand
}

type letter struct {
	link.Letter
	held     string
	exchange *transcript.Exchange
	// entered is set when Enter is pressed, and closed when the last note about it is made.
	entered time.Time
	closed  bool
	// turnEnded is set if the agent's turn gave no words, and failure then says whether it failed.
	turnEnded time.Time
	failure   string
}

func (s *session) holds(key string) bool {
	c := s.talk.courier
	return c != nil && slices.ContainsFunc(c.letters, func(l *letter) bool { return l.Key == key && !l.closed })
}

// keepOnly is for a guest that has been forked or reverted, whose letters are another's.
func (s *session) keepOnly(open []link.Letter) {
	if c := s.talk.courier; c != nil {
		for _, l := range c.letters {
			l.closed = l.closed || !slices.ContainsFunc(open, func(other link.Letter) bool { return other.Key == l.Key })
		}
		c.wake.raise()
	}
}

func (s *session) enqueue(sent link.Letter) {
	c, l := s.talk.courier, &letter{Letter: sent}
	if c == nil {
		keys, err := openKeyboard(s.io.input)
		if err != nil {
			s.post().add(link.Note{Kind: link.NoteGivenUp, Key: l.Key, Why: err.Error()})
			return
		}
		c = &courier{session: s, keys: keys, wake: newFlag()}
		s.talk.courier = c
		go c.run()
	}
	if slices.ContainsFunc(c.letters, func(ahead *letter) bool { return !ahead.closed }) {
		c.hold(l, "an earlier message awaits its reply")
	}
	c.letters = append(c.letters, l)
	c.wake.raise()
}

func (c *courier) run() {
	s := c.session
	defer s.lock()()
	defer c.keys.close()
	for ; len(c.letters) > 0; c.letters = c.letters[1:] {
		l := c.letters[0]
		if c.awaitReady(l); !l.closed {
			c.submit(l)
		}
		c.awaitReply(l)
	}
	if s.talk.courier == c {
		s.talk.courier = nil
	}
}

// await returns when l is closed, or when left gives no more time. It asks again at each change.
func (c *courier) await(l *letter, left func() time.Duration) {
	for !l.closed {
		wait := left()
		if wait <= 0 {
			return
		}
		c.unlocked(func() {
			select {
			case <-c.wake:
			case <-time.After(wait):
			}
		})
	}
}

func (c *courier) unlocked(wait func()) {
	mu := &c.session.process.table.mu
	mu.Unlock()
	defer mu.Lock()
	wait()
}

func (c *courier) mode() transcript.Mode {
	switch {
	case c.keys.gathersLines():
		return transcript.Lines
	case c.session.screen.TakesPastes():
		return transcript.Pastes
	}
	return transcript.Keys
}

// until returns the time left before d has passed since the latest of times.
func until(d time.Duration, times ...time.Time) time.Duration {
	return d - time.Since(slices.MaxFunc(times, time.Time.Compare))
}

// hold tells the host what a letter waits for, when that changes.
func (c *courier) hold(l *letter, why string) {
	if l.held != why {
		l.held = why
		c.session.post().mention(link.Note{Kind: link.NoteHeld, Key: l.Key, Why: why})
	}
}

func (c *courier) giveUp(l *letter, why string) {
	if !l.closed {
		l.closed = true
		c.session.post().add(link.Note{Kind: link.NoteGivenUp, Key: l.Key, Why: why})
	}
}

// obstacle says what an agent is waiting for. Enter would answer it, so nothing is typed meanwhile.
func obstacle(status screen.Signal) string {
	if status.State != screen.Blocked {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("%s is waiting for you: %s", status.App, status.Text), ": ")
}

func (c *courier) awaitReady(l *letter) {
	t, asked := &c.session.talk, time.Now()
	c.await(l, func() time.Duration {
		switch started := t.status.State != "" && (t.greeted || l.Manner.Ready != link.ByGreeting); {
		case t.status.State == screen.Blocked:
			c.hold(l, obstacle(t.status))
			asked = time.Now()
			return forever
		case t.status.State == screen.Working:
			c.hold(l, t.status.App+" is working")
			asked = time.Now()
			return forever
		case !started && l.Manner.Ready != "":
			left := until(agentPatience, asked)
			if left <= 0 {
				c.giveUp(l, fmt.Sprintf("the agent did not become ready within %v", agentPatience))
			}
			return left
		case until(typingPause, t.lastKey) > 0:
			return until(typingPause, t.lastKey)
		case started || transcript.Prompting(c.session.screen, c.mode()):
			// What has only just started is often still drawing.
			return min(until(burstGap, t.lastOutput, t.began), until(startPatience, t.began))
		}
		return until(startPatience, t.began)
	})
}

// submit types a letter, and presses Enter once the program has read and shown the text.
func (c *courier) submit(l *letter) {
	s, t, mode := c.session, &c.session.talk, c.mode()
	input, ok := mode.Input(l.Text)
	if !ok {
		c.giveUp(l, fmt.Sprintf("the program reads whole lines, and the terminal keeps only %d bytes of each", transcript.MaxLine))
		return
	}
	if !t.lastKey.IsZero() && l.Manner.SetAside != "" {
		c.unlocked(func() { _ = c.keys.press(l.Manner.SetAside, true) })
	}
	l.exchange = transcript.Begin(s.screen, mode, l.Text)
	fed := s.fed
	var err error
	if c.unlocked(func() { err = c.keys.press(input, mode != transcript.Lines) }); err != nil {
		c.giveUp(l, "the program did not read all of it")
		return
	}
	read, gap := time.Now(), echoGap
	if mode == transcript.Keys || t.status.State != "" {
		gap = burstGap
	}
	c.await(l, func() time.Duration {
		if why := obstacle(t.status); why != "" {
			c.hold(l, why)
			return forever
		} else if s.fed == fed {
			return until(echoPatience, read)
		}
		return min(until(gap, t.lastOutput, read), until(2*echoPatience, read))
	})
	if l.closed {
		return
	}
	l.exchange.Typed(s.screen)
	s.setCall("")
	t.lastLetter, t.turn = time.Now(), turn{begun: t.turn.begun}
	if c.keys.pressEnter() != nil {
		c.giveUp(l, "the program did not read all of it")
		return
	}
	l.entered, l.held = t.lastLetter, ""
	s.post().add(link.Note{Kind: link.NoteDelivered, Key: l.Key})
}

// awaitReply leaves an agent's turn to end by itself, and otherwise waits for the screen to settle.
func (c *courier) awaitReply(l *letter) {
	t := &c.session.talk
	reports := t.status.State != ""
	c.await(l, func() time.Duration {
		switch {
		case !l.turnEnded.IsZero():
			return min(until(echoPatience, l.turnEnded, t.lastOutput), until(commandPatience, l.turnEnded))
		case reports && t.turn.begun:
			c.hold(l, obstacle(t.status))
			return forever
		case reports && strings.ContainsAny(l.Text[:1], "/!") && !t.turn.prompted:
			return until(commandPatience, l.entered)
		case reports:
			return until(turnPatience, l.entered)
		}
		// It takes a system call to know more, and output may be in flood.
		if left := until(echoGap, t.lastOutput); left > 0 && time.Since(l.entered) < replyPatience {
			return left
		}
		left := forever
		if silence, over := l.exchange.Silence(c.session.screen, c.mode(), t.lastOutput.After(l.entered)); over {
			left = until(silence, t.lastOutput, l.entered)
		}
		if len(c.letters) > 1 {
			left = min(left, until(busySilence, t.lastOutput, l.entered), until(replyPatience, l.entered))
		}
		return left
	})
	if !l.closed {
		c.answerFromScreen()
	}
}

// awaitsReply reports whether the letter in hand is the prompt of the agent's turn.
func (c *courier) awaitsReply() bool {
	if len(c.letters) == 0 {
		return false
	}
	l := c.letters[0]
	return !l.entered.IsZero() && l.turnEnded.IsZero() && !l.closed
}

// turnToScreen has the reply taken from the screen, once the agent has drawn it.
func (c *courier) turnToScreen(failure string) {
	c.letters[0].turnEnded, c.letters[0].failure = time.Now(), failure
}

func (c *courier) answerFromScreen() {
	l := c.letters[0]
	text, whole := l.exchange.Reply(c.session.screen, c.mode())
	c.answer(link.Note{Text: text, Why: l.failure, Cut: !whole, FromScreen: true})
}

// answer closes the letter in hand.
func (c *courier) answer(reply link.Note) {
	l := c.letters[0]
	l.closed, reply.Answers = true, l.Key
	c.session.post().add(c.session.words(link.NoteReply, reply))
}

// abandon is called when the run has ended. A program's last words are its reply, but not an agent's.
func (c *courier) abandon() {
	if l := c.letters[0]; !l.entered.IsZero() && !l.closed && !c.session.talk.turn.begun && !c.session.process.guest.children.isEnding() {
		c.answerFromScreen()
	}
	for _, l := range c.letters {
		c.giveUp(l, sessionEnded)
	}
	c.keys.close()
	c.wake.raise()
}
