// Package link is the protocol between the host and a guest's PID 1.
//
// A link carries many streams of messages over a packet connection. The
// connection may be replaced at any moment, dropping whatever was in transit:
// each side keeps what the other has not acknowledged and sends it again, so no
// message is lost or repeated. The host trusts nothing that the guest sends.
package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync"
)

// MaxMessage is the most bytes that one message carries.
const MaxMessage = 64 << 10

type packetType byte

const (
	// Hello and ack are not numbered. Every other packet is.
	typeHello packetType = iota + 1
	typeAck
	typeOpen
	typeMessage
	typeNotice
	typeCredit
	typeClose
)

const headerSize = 1 + 1 + 8 + 8 + 8 + 4

var errMalformed = errors.New("malformed packet")

type packet struct {
	typ     packetType
	kind    Kind
	session uint64
	seq     uint64 // 1 for the first numbered packet of a session
	ack     uint64 // the last numbered packet that the sender received
	stream  uint32
	data    []byte
}

// frame appends the header to b.
func (p packet) frame(b []byte) Frame {
	b = append(b, byte(p.typ), byte(p.kind))
	b = binary.LittleEndian.AppendUint64(b, p.session)
	b = binary.LittleEndian.AppendUint64(b, p.seq)
	b = binary.LittleEndian.AppendUint64(b, p.ack)
	b = binary.LittleEndian.AppendUint32(b, p.stream)
	return Frame{b, p.data}
}

func parsePacket(f Frame) (packet, error) {
	b := f.Header
	if len(b) != headerSize || len(f.Data) > MaxMessage || b[0] < byte(typeHello) || b[0] > byte(typeClose) {
		return packet{}, errMalformed
	}
	return packet{
		typ:     packetType(b[0]),
		kind:    Kind(b[1]),
		session: binary.LittleEndian.Uint64(b[2:]),
		seq:     binary.LittleEndian.Uint64(b[10:]),
		ack:     binary.LittleEndian.Uint64(b[18:]),
		stream:  binary.LittleEndian.Uint32(b[26:]),
		data:    f.Data,
	}, nil
}

// cost is what a payload counts against a window. The fixed part bounds the
// number of empty messages.
func cost(data []byte) int { return len(data) + 64 }

// Large payloads are reused, since under gVisor fresh memory costs more than a copy.
var payloads = sync.Pool{New: func() any { return new([MaxMessage]byte) }}

func newPayload() []byte { return payloads.Get().(*[MaxMessage]byte)[:] }

// isLarge reports whether data is worth a whole payload.
func isLarge(data []byte) bool { return len(data) >= MaxMessage/4 }

func clone(data []byte) []byte {
	if !isLarge(data) {
		return bytes.Clone(data)
	}
	return append(newPayload()[:0], data...)
}

// recycle takes back what clone or readPackets gave.
func recycle(data []byte) {
	if cap(data) == MaxMessage {
		payloads.Put((*[MaxMessage]byte)(data[:MaxMessage]))
	}
}

// readPackets hands each well-formed packet, to keep, to handle until conn fails.
func readPackets(conn Conn, handle func(packet)) error {
	var headers [maxBatch][headerSize]byte
	// An idle link needs little room, and a busy one soon has more.
	frames := make([]Frame, 3, maxBatch)
	for {
		for i := range frames {
			if frames[i].Data == nil {
				frames[i].Data = newPayload()
			}
			frames[i] = Frame{headers[i][:], frames[i].Data[:MaxMessage]}
		}
		n, err := conn.Read(frames)
		busy := n == len(frames) && isLarge(frames[n-1].Data)
		for i, frame := range frames[:n] {
			if isLarge(frame.Data) {
				frames[i].Data = nil
			} else {
				frame.Data = bytes.Clone(frame.Data)
			}
			if p, err := parsePacket(frame); err == nil {
				handle(p)
			}
		}
		if err != nil {
			return err
		} else if busy {
			frames = frames[:maxBatch]
		}
	}
}
