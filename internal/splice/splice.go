// Package splice joins two connections, so that each peer sees what the other does: data, a
// half close, a reset.
package splice

import (
	"errors"
	"io"
	"sync"
)

// Join carries data both ways until both have ended, and then closes a and b. A failure of
// either resets both, so that a stream which was cut short does not look whole.
func Join(a, b io.ReadWriteCloser) {
	a, b = quieten(a), quieten(b)
	other := make(chan bool)
	go func() { other <- carry(a, b) }()
	whole := carry(b, a)
	if whole = <-other && whole; !whole {
		Abort(a)
		Abort(b)
	}
	_, _ = a.Close(), b.Close()
}

// Abort resets a connection, if its kind can be, and otherwise closes it.
func Abort(c io.Closer) {
	switch c := c.(type) {
	case interface{ Abort() }:
		c.Abort()
	case interface{ SetLinger(int) error }:
		_ = c.SetLinger(0)
	}
	_ = c.Close()
}

// Most connections move little, and are idle for long. One has a large buffer only while its
// reads fill the small one.
const (
	smallBuffer = 4 << 10
	largeBuffer = 128 << 10
)

// Buffers holds large buffers. It is an httputil.BufferPool.
var Buffers = new(pool)

type pool struct{ buffers sync.Pool }

func (p *pool) Get() []byte {
	if buf, ok := p.buffers.Get().(*[largeBuffer]byte); ok {
		return buf[:]
	}
	return make([]byte, largeBuffer)
}

func (p *pool) Put(buf []byte) { p.buffers.Put((*[largeBuffer]byte)(buf)) }

// carry reports whether all that from sent was passed on.
func carry(to, from io.ReadWriteCloser) (whole bool) {
	small := make([]byte, smallBuffer)
	buf := small
	shrink := func() {
		if len(buf) > smallBuffer {
			Buffers.Put(buf)
			buf = small
		}
	}
	defer shrink()
	for {
		n, err := from.Read(buf)
		if n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				// What that peer sent before it went is still to be read.
				return false
			}
		}
		switch half, canHalfClose := to.(interface{ CloseWrite() error }); {
		case errors.Is(err, io.EOF) && canHalfClose:
			_ = half.CloseWrite()
			return true
		case err != nil:
			Abort(to)
			Abort(from)
			return false
		case n < smallBuffer:
			shrink()
		case len(buf) == smallBuffer:
			buf = Buffers.Get()
		}
	}
}
