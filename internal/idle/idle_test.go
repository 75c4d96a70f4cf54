package idle

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "lull/internal/testkit"
)

func TestWorkEitherPreventsADozeOrStirs(t *testing.T) {
	for range 2000 {
		var stirs atomic.Int32
		tracker := NewTracker(func() { stirs.Add(1) })
		since := tracker.Status().Since
		var work sync.WaitGroup
		work.Go(func() { tracker.Touch("typing") })
		work.Go(func() { tracker.Hold("a copy") })
		rested := tracker.Rest(since)
		work.Wait()
		Equal(t, stirs.Load() == 1, rested)
	}
}

func TestAWaitIsGivenUp(t *testing.T) {
	tracker := NewTracker(nil)
	tracker.Await("a turn")
	release := tracker.Hold("a copy")
	Equal(t, fmt.Sprint(tracker.Status().Busy), "[a copy a turn]")
	Equal(t, fmt.Sprint(tracker.status(time.Now().Add(Patience)).Busy), "[a copy]")
	release()
	Equal(t, fmt.Sprint(tracker.Status().Busy), "[a turn]")
}

// step is a message after a pause, and what is true once it has passed.
type step struct {
	pause      time.Duration
	fromClient bool
	data       string
	want       string // "waits", "works", both or neither
}

func record(size int) string { return "\x17" + strings.Repeat("x", size-1) }

func TestExchanges(t *testing.T) {
	const client, server, later = true, false, 30 * time.Second
	const get = "GET / HTTP/1.1\r\n\r\n"
	hello := []step{{0, client, "\x16" + record(500), "waits works"}, {0, server, record(3000), "works"}, {0, client, record(80), "works"}}
	for name, steps := range map[string][]step{
		"a slow query":        {{0, client, "select 1", "waits"}, {later, server, "1", "works"}},
		"a client's pings":    {{0, client, "ping", "waits"}, {0, server, "pong", ""}, {later, client, "ping", "waits"}, {0, server, "pong", ""}},
		"a server's pings":    {{0, server, "ping", ""}, {0, client, "pong", ""}, {later, server, "ping", ""}, {0, client, "pong", ""}},
		"keys":                {{0, client, "a", "waits"}, {0, server, "a", ""}, {time.Second, client, "b", "waits works"}},
		"an answer to a HEAD": {{0, client, "HEAD / HTTP/1.1\r\n\r\n", "waits"}, {0, server, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", ""}},
		"an upgrade":          {{0, client, get, "waits"}, {0, server, "HTTP/1.1 101 Switching\r\n\r\n", ""}},
		"no content":          {{0, client, get, "waits"}, {0, server, "HTTP/1.1 204 No Content\r\n\r\n", ""}},
		"an early hint":       {{0, client, get, "waits"}, {0, server, "HTTP/1.1 103 Hints\r\n\r\n", "waits"}},
		"a body to the close": {{0, client, get, "waits"}, {0, server, "HTTP/1.0 200 OK\r\n\r\nso far", "waits"}},
		"a slow model, in TLS": append(hello[:3:3], step{0, client, record(900), "waits works"}, step{0, server, record(550), "waits works"},
			step{2 * time.Second, server, record(35), "waits works"}, step{later, server, record(400), "works"}, step{0, client, record(35), "works"}),
		"pings in TLS": append(hello[:3:3], step{later, client, record(39), "waits"}, step{0, server, record(39), ""}, step{later, server, record(39), ""}, step{0, client, record(39), ""}),
	} {
		t.Run(name, func(t *testing.T) {
			tracker := NewTracker(nil)
			e, now := tracker.Outbound("peer"), time.Now()
			for i, s := range steps {
				now = now.Add(s.pause + time.Millisecond)
				e.note(now, s.fromClient, []byte(s.data))
				var got []string
				if len(tracker.status(now).Busy) > 0 {
					got = append(got, "waits")
				}
				if tracker.Status().Since.Equal(now) {
					got = append(got, "works")
				}
				Equal(t, fmt.Sprint(i, " ", strings.Join(got, " ")), fmt.Sprint(i, " ", s.want))
			}
		})
	}
}

func TestAnInboundStreamHoldsOnlyUntilItBegins(t *testing.T) {
	tracker := NewTracker(nil)
	e := tracker.Inbound(80)
	e.ToGuest([]byte("GET /events HTTP/1.1\r\n\r\n"))
	Equal(t, fmt.Sprint(tracker.Status().Busy), "[a request to port 80]")
	e.FromGuest([]byte("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"))
	e.ToGuest([]byte("ping"))
	Equal(t, len(tracker.Status().Busy), 0)
}

func TestAnAnswerEndsAtItsLastByteHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var h httpAnswer
	for range 2000 {
		body := strings.Repeat("x", 1+random.IntN(300))
		header := fmt.Sprintf("HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n", len(body))
		if random.IntN(2) == 0 {
			header, body = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", strings.Repeat(fmt.Sprintf("%x\r\n%s\r\n", len(body), body), random.IntN(3))+"0\r\n\r\n"
		}
		Equal(t, h.ask([]byte("POST /v1 HTTP/1.1\r\n\r\n")), true)
		for rest, least := header+body, len(header); rest != ""; least = 1 {
			n := min(len(rest), least+random.IntN(20))
			Equal(t, h.goesOn([]byte(rest[:n])), n < len(rest))
			rest = rest[n:]
		}
	}
}

func FuzzExchange(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n|HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n||0\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		tracker := NewTracker(nil)
		e := tracker.Outbound("peer")
		for i, message := range bytes.Split(data, []byte("|")) {
			e.note(time.Now(), i%2 == 0, message)
		}
		Equal(t, len(tracker.status(time.Now().Add(Patience)).Busy), 0)
	})
}

func TestCPUMeter(t *testing.T) {
	var meter CPUMeter
	at, used := time.Now(), time.Hour
	read := func(span, use time.Duration) string {
		at, used = at.Add(span), used+use
		return fmt.Sprint(meter.Read(at, used, 10*time.Minute))
	}
	const busy, working, quiet = "true false", "true true", "false false"
	Equal(t, read(0, 0), quiet)
	Equal(t, read(2*time.Second, 40*time.Millisecond), quiet)
	Equal(t, read(10*time.Millisecond, 10*time.Millisecond), quiet)
	for range 20 {
		Equal(t, read(2*time.Second, 500*time.Millisecond), busy)
		Equal(t, read(time.Minute, 100*time.Millisecond), quiet)
	}
	Equal(t, read(2*time.Second, 2*time.Second), busy)
	Equal(t, read(2*time.Second, 2*time.Second), working)
	Equal(t, read(2*time.Second, 0), quiet)
}

func TestAlarmsRingOnceAndNeverEarly(t *testing.T) {
	rung := make(chan string)
	alarms := Must(NewAlarms(func(key string) { rung <- key }))
	defer alarms.Close()
	began := time.Now()
	alarms.Set("moved", began.Add(time.Hour))
	alarms.Set("dropped", began.Add(200*time.Millisecond))
	alarms.Set("dropped", time.Time{})
	alarms.Set("past", time.Unix(-5, 0))
	Equal(t, <-rung, "past")
	alarms.Set("moved", began.Add(300*time.Millisecond))
	Equal(t, <-rung, "moved")
	Equal(t, time.Since(began) >= 300*time.Millisecond, true)
}
