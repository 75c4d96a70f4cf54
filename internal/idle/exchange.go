package idle

import (
	"fmt"
	"sync"
	"time"
)

const (
	// small is the most that a ping, its answer or a frame of flow control takes.
	small = 128
	// A burst ends with burstGap of silence. One of two small messages is a keep-alive.
	burstGap = 5 * time.Second
	// reflex is how soon a message must follow another to have been caused by it.
	reflex = time.Second
	// tlsControl is the most that an encrypted acknowledgement of HTTP/2 takes.
	tlsControl = 80
	// tlsTickets is the most that a server's session tickets take.
	tlsTickets   = 4 << 10
	tlsHandshake = 0x16
)

// The names of work.
const (
	traffic        = "traffic"
	awaitingAnswer = "an answer awaited from "
)

// Exchange follows one connection, from its bytes alone, to tell traffic from keep-alives and
// whether its client still awaits an answer.
type Exchange struct {
	tracker *Tracker
	stop    func()
	// outbound says that the sandbox is the client.
	outbound bool

	mu                        sync.Mutex
	why                       string
	lastAt                    time.Time
	burstBytes, burstMessages int

	askedAt time.Time // zero unless an answer is awaited
	asked   int       // the bytes of the question
	// heardAt is when the server last spoke, and pinged whether that was a small word unasked.
	heardAt time.Time
	pinged  bool

	// turns counts the times that the client has begun to speak.
	turns      int
	serverLast bool
	tls        bool
	// ticketsUntil ends the time in which what a TLS server sends may be only tickets.
	ticketsUntil time.Time
	ticketBytes  int
	http         httpAnswer
}

// AwaitAnswer is Await for a request whose beginning and end are known.
func (t *Tracker) AwaitAnswer(peer string) (done func()) { return t.Await(awaitingAnswer + peer) }

// Outbound begins to follow a connection that the sandbox has made to peer.
func (t *Tracker) Outbound(peer string) *Exchange { return t.exchange(awaitingAnswer+peer, true) }

// Inbound begins to follow a connection to a server in the sandbox. Its wait ends as the answer
// begins, since pages keep streams open for as long as they are shown.
func (t *Tracker) Inbound(port uint16) *Exchange {
	return t.exchange(fmt.Sprint("a request to port ", port), false)
}

// Datagrams follows a flow that is only traffic, and needs no Close.
func (t *Tracker) Datagrams() *Exchange { return &Exchange{tracker: t} }

func (t *Tracker) exchange(why string, outbound bool) *Exchange {
	e := &Exchange{tracker: t, why: why, outbound: outbound}
	e.stop = t.watch(e.awaiting)
	t.Touch(traffic)
	return e
}

// OnlyTraffic is for a connection whose requests are known in another way.
func (e *Exchange) OnlyTraffic() { e.stop() }

// EndToGuest notes that the far end has no more to send.
func (e *Exchange) EndToGuest() {
	if e.outbound {
		e.stop()
	}
}

// Close ends the following.
func (e *Exchange) Close() { e.stop() }

func (e *Exchange) awaiting(now time.Time) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.askedAt.IsZero() || now.Sub(e.askedAt) >= Patience {
		return ""
	}
	return e.why
}

// FromGuest notes data that the sandbox has sent.
func (e *Exchange) FromGuest(data []byte) { e.note(time.Now(), e.outbound, data) }

// ToGuest notes data that is on its way to the sandbox.
func (e *Exchange) ToGuest(data []byte) { e.note(time.Now(), !e.outbound, data) }

func (e *Exchange) note(now time.Time, fromClient bool, data []byte) {
	if len(data) == 0 {
		return
	}
	e.mu.Lock()
	if now.Sub(e.lastAt) >= burstGap {
		e.burstBytes, e.burstMessages = 0, 0
	}
	e.lastAt, e.burstBytes, e.burstMessages = now, e.burstBytes+len(data), e.burstMessages+1
	work := e.burstMessages > 2 || e.burstBytes > small*e.burstMessages
	if fromClient {
		e.ask(now, data)
	} else {
		// However short, an answer that was long in coming is news.
		work = work || !e.askedAt.IsZero() && now.Sub(e.askedAt) > reflex
		e.answer(now, data)
	}
	e.mu.Unlock()
	if work {
		e.tracker.TouchAt(now, traffic)
	}
}

func (e *Exchange) ask(now time.Time, data []byte) {
	if e.turns == 0 {
		e.tls = data[0] == tlsHandshake
	}
	if e.turns == 0 || e.serverLast {
		if e.turns, e.serverLast = e.turns+1, false; e.tls && e.turns == 2 {
			e.ticketsUntil = now.Add(reflex)
		}
	}
	request := e.http.ask(data)
	caused := now.Sub(e.heardAt) < reflex && (e.pinged && len(data) <= small || e.tls && len(data) <= tlsControl)
	if caused || !e.outbound && len(data) <= small && !request {
		return
	}
	if e.askedAt.IsZero() {
		e.asked = 0
	}
	e.askedAt, e.asked = now, e.asked+len(data)
}

func (e *Exchange) answer(now time.Time, data []byte) {
	e.heardAt, e.pinged, e.serverLast = now, e.askedAt.IsZero() && len(data) <= small, true
	var unfinished bool
	switch {
	case !e.outbound:
	case !e.tls:
		unfinished = e.http.goesOn(data)
	case now.Before(e.ticketsUntil):
		e.ticketBytes += len(data)
		unfinished = e.ticketBytes <= tlsTickets
	default:
		unfinished = len(data) <= tlsControl && e.asked > tlsControl
	}
	if !unfinished {
		e.askedAt = time.Time{}
	}
}
