package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"
)

// Dial opens a TCP connection from inside the guest. The guest sends KindBegun once it
// is connected, and the stream is then a Tunnel.
type Dial struct {
	// Host is an address, or a name that the guest resolves. Nothing, "localhost" and the
	// guest's own name all mean whichever local address has a server on Port.
	Host string `json:"host,omitempty"`
	Port int    `json:"port,omitempty"`
	// Path is a Unix socket to connect to instead.
	Path string `json:"path,omitempty"`
}

// Dial returns once the guest has connected. If it cannot, the error is a RefusedError,
// whose Errno is ECONNREFUSED if nothing listens there. ctx has no hold on the result.
func (s *Session) Dial(ctx context.Context, d Dial) (*Tunnel, error) {
	st, err := s.begin(ctx, Request{Dial: &d})
	if err != nil {
		return nil, err
	}
	return st.Tunnel(), nil
}

// begin makes a call, and returns its stream once the guest has sent KindBegun.
func (s *Session) begin(ctx context.Context, req Request) (*Stream, error) {
	st := s.Open()
	keep := context.AfterFunc(ctx, st.Close)
	// A failure to send shows in Recv.
	_ = st.SendRequest(req)
	m, err := st.Recv()
	if !keep() {
		err = context.Cause(ctx)
	} else if err == nil && m.Kind != KindBegun {
		_, err = ParseReply(m)
		err = cmp.Or(err, errProtocol)
	}
	if err != nil {
		st.Close()
		return nil, err
	}
	return st, nil
}

// Tunnel is a connection carried on a stream, and is the same at both ends: each sends
// KindStdin up to a KindStdinEnd. One goroutine may read while another writes, and any
// may close it.
type Tunnel struct {
	stream *Stream
	input  io.Reader
	// untilWide counts down what is read. Only a connection that carries bulk data gets
	// a wide window, since each one that stalls holds a window's worth of memory.
	untilWide int
}

// Tunnel returns the rest of the stream as a connection.
func (st *Stream) Tunnel() *Tunnel {
	return &Tunnel{stream: st, untilWide: BulkSize, input: st.Reader(KindStdin, func(m Message) error {
		if m.Kind == KindStdinEnd {
			return nil
		}
		_, err := ParseReply(m)
		return cmp.Or(err, io.ErrUnexpectedEOF)
	})}
}

// Read returns io.EOF only if the far end finished writing. Any other error means that
// the connection broke.
func (t *Tunnel) Read(p []byte) (int, error) {
	n, err := t.input.Read(p)
	if t.untilWide > 0 {
		if t.untilWide -= n; t.untilWide <= 0 {
			t.stream.Widen()
		}
	}
	return n, err
}

// Write waits while the far end is a window behind.
func (t *Tunnel) Write(p []byte) (int, error) {
	n, err := t.stream.Writer(KindStdin).Write(p)
	if errors.Is(err, io.EOF) {
		err = syscall.EPIPE
	}
	return n, err
}

// CloseWrite gives the far end an end of file. Reading goes on.
func (t *Tunnel) CloseWrite() error { return t.stream.Send(KindStdinEnd, nil) }

// Close ends both directions, and any Read or Write that waits. What was written still arrives.
func (t *Tunnel) Close() error {
	t.stream.Close()
	return nil
}

// Done is closed once nothing more can be written. There may still be data to read.
func (t *Tunnel) Done() <-chan struct{} { return t.stream.Done() }
