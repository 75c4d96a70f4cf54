package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"lull/internal/engine"
	"lull/internal/engine/control"
	"lull/internal/engine/keeping"
	"lull/internal/engine/vm/wire"
	"lull/internal/link"
)

// guest is the keeper's end of the wire.
type guest struct {
	reader  *wire.Reader
	writer  *wire.Writer
	console *keeping.Console
	// link and hostsLink are the ends of one socket.
	link, hostsLink *os.File
	toHost          *queue
	// orders keeps a guest that does not read from holding up the keeper.
	orders chan wire.Order
	layer  atomic.Pointer[os.File]

	mu      sync.Mutex
	serial  uint64
	waiting chan error // for the answer to serial
	ended   error
}

var errSilent = errors.New("the guest's kernel does not answer")

func newGuest(port *os.File, console *keeping.Console, link, hostsLink *os.File, beforePacket func()) *guest {
	g := &guest{
		reader: wire.NewReader(port), writer: wire.NewWriter(port), console: console,
		link: link, hostsLink: hostsLink, toHost: newQueue(), orders: make(chan wire.Order, 1024),
	}
	go g.sendOrders()
	go g.sendPackets(beforePacket)
	go func() {
		for {
			// The keeper holds both ends, so this only ever waits.
			_, _ = g.link.Write(g.toHost.take())
		}
	}()
	return g
}

func (g *guest) sendOrders() {
	for order := range g.orders {
		order.Time = time.Now().UnixNano()
		data, _ := json.Marshal(order)
		_ = g.writer.Send(wire.Control, data)
	}
}

func (g *guest) sendPackets(before func()) {
	for packet := make([]byte, 2*link.MaxMessage); ; {
		n, err := g.link.Read(packet)
		if before(); err != nil || g.writer.Send(wire.Link, packet[:n]) != nil {
			return
		}
	}
}

func (g *guest) hold()    { g.writer.Hold() }
func (g *guest) release() { g.writer.Release() }

// listen returns when the wire ends.
func (g *guest) listen(share func([]byte)) error {
	for {
		channel, data, err := g.reader.Next()
		var answer wire.Answer
		switch {
		case err != nil:
		case channel == wire.Link && len(data) > 0 && len(data) <= 2*link.MaxMessage:
			g.toHost.put(data)
		case channel == wire.Console && len(data) <= engine.MaxConsole/2:
			_, _ = g.console.Write(data)
		case channel == wire.Share:
			share(data)
		case channel == wire.Layer:
			// A tar that is cut short is refused by its reader.
			_, _ = g.layer.Load().Write(data)
		case channel == wire.Control && json.Unmarshal(data, &answer) == nil:
			g.answered(answer)
		default:
			err = wire.ErrMalformed
		}
		if err != nil {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.ended = control.ErrGone
			g.finish(g.ended)
			return err
		}
	}
}

func (g *guest) answered(answer wire.Answer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if answer.Serial != g.serial {
		return
	} else if answer.Error != "" {
		g.finish(fmt.Errorf("the guest says %.300q", answer.Error))
	}
	g.finish(nil)
}

// finish ends the wait for the latest order. It is called with g.mu held.
func (g *guest) finish(err error) {
	select {
	case g.waiting <- err:
	default:
	}
}

// interrupt ends an ask. Its order is still carried out.
func (g *guest) interrupt() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.finish(errSilent)
}

// tell gives an order, and returns where its outcome will be.
func (g *guest) tell(order wire.Order) <-chan error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.serial++
	order.Serial, g.waiting = g.serial, make(chan error, 1)
	if g.ended != nil {
		g.finish(g.ended)
	}
	select {
	case g.orders <- order:
	default:
		g.finish(errSilent)
	}
	return g.waiting
}

func (g *guest) ask(order wire.Order, patience time.Duration) error {
	select {
	case err := <-g.tell(order):
		return err
	case <-time.After(patience):
		return errSilent
	}
}
