package link

import (
	"context"
	"crypto/rand"
	"math"
)

// Listen takes connections inside the guest for as long as its stream lasts. The guest
// sends KindBegun and the port as a value, and then a KindBegun for each caller, which
// waits for an Accept.
type Listen struct {
	// ID is for Accept to name it by.
	ID string `json:"id"`
	// Port is on the guest's loopback, and 0 is any that is free.
	Port int `json:"port,omitempty"`
	// Path is a Unix socket to make instead, for User alone.
	Path string `json:"path,omitempty"`
	User string `json:"user,omitempty"`
	// Shared opens Path to every user, and replaces whatever is there.
	Shared bool `json:"shared,omitempty"`
}

// Accept takes the caller that waits at a listener, and then goes on as a Dial does.
type Accept struct {
	ID string `json:"id"`
}

// Listener is the host's end of a Listen.
type Listener struct {
	// Port is the one that it got, unless it has a path.
	Port int

	id     string
	stream *Stream
}

// Listen returns once the guest is listening. It chooses the ID. ctx has no hold on the result.
func (s *Session) Listen(ctx context.Context, req Listen) (*Listener, error) {
	req.ID = rand.Text()
	st, err := s.begin(ctx, Request{Listen: &req})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, st.Close)()
	l := &Listener{id: req.ID, stream: st}
	m, err := st.Recv()
	if err == nil {
		err = st.RecvValue(m, &l.Port, 16)
	}
	if err == nil && (l.Port < 0 || l.Port > math.MaxUint16 || req.Port != 0 && l.Port != req.Port) {
		err = errProtocol
	}
	if err != nil {
		st.Close()
		return nil, err
	}
	return l, nil
}

// Serve calls handle, in a new goroutine, for each caller, until the listener is closed or
// ctx ends. Each holds a place in slots, and callers wait in the guest while that is full.
// A tunnel is closed when handle returns or ctx ends.
func (l *Listener) Serve(ctx context.Context, slots chan struct{}, handle func(*Tunnel)) {
	defer l.Close()
	defer context.AfterFunc(ctx, l.Close)()
	for {
		if m, err := l.stream.Recv(); err != nil || m.Kind != KindBegun {
			return
		}
		select {
		case slots <- struct{}{}:
		case <-l.stream.Done():
			return
		}
		st, err := l.stream.session.begin(ctx, Request{Accept: &Accept{l.id}})
		if err != nil {
			<-slots
			return
		}
		go func() {
			defer func() { <-slots }()
			defer st.Close()
			defer context.AfterFunc(ctx, st.Close)()
			handle(st.Tunnel())
		}()
	}
}

// Close stops listening. Connections that were accepted go on.
func (l *Listener) Close() { l.stream.Close() }
