// Package sshagent lets a guest use the keys in an SSH agent, and do nothing else to it.
package sshagent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// Variable names an agent's socket.
const Variable = "SSH_AUTH_SOCK"

// maxMessage is OpenSSH's own limit.
const maxMessage = 256 << 10

// The first bytes of messages, after their length.
const (
	failure  = "\x05"
	listKeys = "\x0b"
	sign     = "\x0d"
	// bindSession tells the agent which server a connection is used for. That can only narrow
	// what it will sign, and keys that are limited to some servers do not work without it.
	bindSession = "\x1b\x00\x00\x00\x18session-bind@openssh.com"
)

const lengthSize = 4

var errLength = errors.New("an agent message is empty or too long")

// Relay passes the guest's requests to the agent, and its answers back, until either fails
// or the guest has finished. A request that is not allowed is answered with a failure.
func Relay(guest, agent io.ReadWriter) error {
	for {
		request, err := readMessage(guest)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer := []byte("\x00\x00\x00\x01" + failure)
		if allowed(request[lengthSize:]) {
			if _, err = agent.Write(request); err == nil {
				answer, err = readMessage(agent)
			}
		}
		if err == nil {
			_, err = guest.Write(answer)
		}
		if err != nil {
			return err
		}
	}
}

func allowed(request []byte) bool {
	return string(request) == listKeys || bytes.HasPrefix(request, []byte(sign)) || bytes.HasPrefix(request, []byte(bindSession))
}

// readMessage returns one whole message, with its length.
func readMessage(r io.Reader) ([]byte, error) {
	message := make([]byte, lengthSize)
	if _, err := io.ReadFull(r, message); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(message)
	if length == 0 || length > maxMessage {
		return nil, errLength
	}
	message = append(message, make([]byte, length)...)
	_, err := io.ReadFull(r, message[lengthSize:])
	return message, err
}
