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
	"io"
	"sync"
)

// Conn is a packet connection: one Write is one Read, in order.
type Conn = io.ReadWriteCloser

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

const (
	headerSize = 1 + 1 + 8 + 8 + 8 + 4
	maxPacket  = headerSize + MaxMessage
)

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

func (p packet) appendTo(b []byte) []byte {
	b = append(b, byte(p.typ), byte(p.kind))
	b = binary.LittleEndian.AppendUint64(b, p.session)
	b = binary.LittleEndian.AppendUint64(b, p.seq)
	b = binary.LittleEndian.AppendUint64(b, p.ack)
	b = binary.LittleEndian.AppendUint32(b, p.stream)
	return append(b, p.data...)
}

// parsePacket returns a packet whose data is a part of b.
func parsePacket(b []byte) (packet, error) {
	if len(b) < headerSize || len(b) > maxPacket || b[0] < byte(typeHello) || b[0] > byte(typeClose) {
		return packet{}, errMalformed
	}
	return packet{
		typ:     packetType(b[0]),
		kind:    Kind(b[1]),
		session: binary.LittleEndian.Uint64(b[2:]),
		seq:     binary.LittleEndian.Uint64(b[10:]),
		ack:     binary.LittleEndian.Uint64(b[18:]),
		stream:  binary.LittleEndian.Uint32(b[26:]),
		data:    b[headerSize:],
	}, nil
}

// cost is what a payload counts against a window. The fixed part bounds the
// number of empty messages.
func cost(data []byte) int { return len(data) + 64 }

// Large payloads are reused, since under gVisor fresh memory costs more than the copy.
var payloads = sync.Pool{New: func() any { return new([MaxMessage]byte) }}

func clone(data []byte) []byte {
	if len(data) < MaxMessage/4 {
		return bytes.Clone(data)
	}
	return append(payloads.Get().(*[MaxMessage]byte)[:0], data...)
}

// recycle takes back what clone returned.
func recycle(data []byte) {
	if cap(data) == MaxMessage {
		payloads.Put((*[MaxMessage]byte)(data[:MaxMessage]))
	}
}

// readPackets hands each well-formed packet to handle until conn fails.
func readPackets(conn Conn, handle func(packet)) error {
	buf := make([]byte, maxPacket+1)
	for {
		n, err := conn.Read(buf)
		if err != nil {
			return err
		}
		if p, err := parsePacket(buf[:n]); err == nil {
			handle(p)
		}
	}
}
