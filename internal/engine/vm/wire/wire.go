// Package wire is the protocol between a virtual machine's keeper and its init, on one serial
// port. Both are always of one build. The keeper trusts nothing that it reads.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// Channel says what a frame holds.
type Channel byte

// The channels.
const (
	Control Channel = iota + 1 // a JSON Order, or its Answer
	Link                       // one packet of package link
	Console                    // output of PID 1
	Share                      // one message about the shared folder
	Layer                      // part of a tar
)

// MaxFrame bounds a frame's data. It has room for a read or a write of 1 MiB in the shared folder.
const MaxFrame = 1<<20 + 4096

const headerSize = 4

// ErrMalformed means that the stream holds something other than frames.
var ErrMalformed = errors.New("malformed frame")

// Reader splits a stream into frames.
type Reader struct {
	stream *bufio.Reader
	data   []byte
}

// NewReader returns a Reader of stream.
func NewReader(stream io.Reader) *Reader { return &Reader{stream: bufio.NewReaderSize(stream, 64<<10)} }

// Next returns a frame, whose data is good until the next call.
func (r *Reader) Next() (Channel, []byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r.stream, header[:]); err != nil {
		return 0, nil, err
	}
	channel, size := Channel(header[0]), int(binary.LittleEndian.Uint32(header[:])>>8)
	if channel < Control || channel > Layer || size > MaxFrame {
		return 0, nil, ErrMalformed
	}
	if size > cap(r.data) {
		r.data = make([]byte, size)
	}
	_, err := io.ReadFull(r.stream, r.data[:size])
	return channel, r.data[:size], err
}

// Writer joins frames into a stream, for any number of goroutines.
type Writer struct {
	stream io.Writer

	mu     sync.Mutex
	opened sync.Cond
	held   bool
	frame  []byte
}

// NewWriter returns a Writer to stream.
func NewWriter(stream io.Writer) *Writer {
	w := &Writer{stream: stream}
	w.opened.L = &w.mu
	return w
}

// Send writes parts as one frame. Unless that is on Control, it first waits out any Hold.
func (w *Writer) Send(channel Channel, parts ...[]byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.held && channel != Control {
		w.opened.Wait()
	}
	w.frame = append(w.frame[:0], make([]byte, headerSize)...)
	for _, part := range parts {
		w.frame = append(w.frame, part...)
	}
	size := len(w.frame) - headerSize
	if size > MaxFrame {
		return ErrMalformed
	}
	binary.LittleEndian.PutUint32(w.frame, uint32(size)<<8|uint32(channel))
	_, err := w.stream.Write(w.frame)
	return err
}

// Hold lets only Control frames through until Release. No frame is part written when it returns.
func (w *Writer) Hold() { w.setHeld(true) }

// Release undoes Hold.
func (w *Writer) Release() { w.setHeld(false) }

func (w *Writer) setHeld(held bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held = held
	w.opened.Broadcast()
}

// On returns a writer that sends each Write, of up to MaxFrame, as a frame on channel.
func (w *Writer) On(channel Channel) io.Writer { return channelWriter{w, channel} }

type channelWriter struct {
	*Writer
	channel Channel
}

func (w channelWriter) Write(data []byte) (int, error) {
	if err := w.Send(w.channel, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
